"""Hands waiting jobs their verdicts, one after the other among those that are alike.

When a team's job ends, each of its thousands of waiting jobs may be entitled. But once the first
has started, none is. So the next gets the news only when the one before has had its turn.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from msgspec import Struct

from scheduler.cluster.journal import Journaled
from scheduler.framework.handle import Handle
from scheduler.framework.keyed_heap import KeyedHeap
from scheduler.framework.queued_pod import State
from scheduler.plugins.quota.admission import QuotaVerdict, options_of, verdict_on
from scheduler.plugins.quota.jobs import TeamJob
from scheduler.plugins.quota.usage import QuotaUsage


class _Likeness(Struct, frozen=True, cache_hash=True):
    """Jobs that are alike get the same verdict."""

    options: tuple[str, ...]
    # The highest quotas above those.
    roots: frozenset[str]
    terms: Hashable


class _Entry(NamedTuple):
    kind: _Likeness
    verdict: QuotaVerdict | None
    place: tuple[float, int]
    # Whether it was a part of a gang already when it got the verdict.
    split: bool


class WaitingJobs:
    def __init__(
        self, handle: Handle, usage: QuotaUsage, on_rights_changed: Callable[[TeamJob], None]
    ) -> None:
        self._handle, self._usage, self._on_rights_changed = handle, usage, on_rights_changed
        self._journal = journal = handle.cluster.journal
        # By a job's id.
        self._entries: dict[str, _Entry] = {}
        self._kinds: dict[
            _Likeness, dict[QuotaVerdict | None, KeyedHeap[str, tuple[float, int]]]
        ] = {}
        self._by_root: defaultdict[str, dict[_Likeness, None]] = defaultdict(dict)
        self.outdated = Journaled[_Likeness, None](journal)
        # Until its quotas' use changes.
        self._verdicts = Journaled[_Likeness, QuotaVerdict](journal)
        # The job that was told last.
        self._latest = Journaled[_Likeness, str](journal)

    def verdict(self, name: str) -> QuotaVerdict | None:
        """The last that it was given."""
        return entry.verdict if (entry := self._entries.get(name)) else None

    def counts(self) -> Counter[str]:
        """By the quota in which they stand best."""
        found = Counter[str]()
        for kind, heaps in self._kinds.items():
            for verdict, heap in heaps.items():
                found[verdict.quota if verdict else kind.options[0]] += len(heap)
        return found

    def put(self, name: str, job: TeamJob | None) -> None:
        old, new = self._entries.get(name), None
        if job and job.pending:
            teams, queued = self._usage.teams, self._handle.queued[job.first.uid]
            options = options_of(self._handle, teams, job)
            own = job.id if job.counts else job.gang
            terms = *sorted(job.coming.items()), job.priority, job.fixed, job.protected, own
            kind = _Likeness(options, frozenset(teams.by_key[x].path[0] for x in options), terms)
            place = job.first.created_at, queued.arrival
            split = job.split and bool(old and old.split)
            new = _Entry(kind, old.verdict if old else None, place, split)
        self._put(name, new)
        for each in filter(None, (old, new)):
            self.outdated[each.kind] = None
            if each.kind not in self._kinds:
                for known in (self._verdicts, self.outdated, self._latest):
                    known.pop(each.kind, None)

    def _put(self, name: str, new: _Entry | None) -> None:
        old = self._entries.pop(name, None)
        self._journal.record(self._put, name, old)
        if old:
            heaps = self._kinds[old.kind]
            heaps[old.verdict].discard(name)
            if not heaps[old.verdict]:
                del heaps[old.verdict]
            if not heaps:
                del self._kinds[old.kind]
                for root in old.kind.roots:
                    del self._by_root[root][old.kind]
                    if not self._by_root[root]:
                        del self._by_root[root]
        if new:
            self._entries[name], heaps = new, self._kinds.setdefault(new.kind, {})
            (heaps.get(new.verdict) or heaps.setdefault(new.verdict, KeyedHeap())).put(
                name, new.place
            )
            for root in new.kind.roots:
                self._by_root[root][new.kind] = None

    def use_changed(self, root: str) -> None:
        for kind in self._by_root.get(root, ()):
            self.outdated[kind] = None
            self._verdicts.pop(kind, None)

    def had_turn(self, name: str) -> None:
        if (entry := self._entries.get(name)) and len(self._kinds[entry.kind]) > 1:
            self.outdated[entry.kind] = None

    def renew(self, job: TeamJob) -> QuotaVerdict:
        """For a job whose turn it is."""
        verdict = self._verdict(self._entries[job.id].kind, job.id)
        self._tell(job.id, verdict)
        return verdict

    def _verdict(self, kind: _Likeness, name: str) -> QuotaVerdict:
        if not (known := self._verdicts.get(kind)):
            known = self._verdicts[kind] = verdict_on(
                self._usage, self._usage.jobs[name], kind.options
            )
        return known

    def _tell(self, name: str, verdict: QuotaVerdict) -> None:
        if (entry := self._entries[name]).verdict != verdict:
            job = self._usage.jobs[name]
            self._put(name, entry._replace(verdict=verdict, split=job.split))
            old = entry.verdict or QuotaVerdict(job.path[-1])
            if (verdict.quota, verdict.marks) != (old.quota, old.marks):
                self._on_rights_changed(job)
            # Its own hold has split it. Another turn would undo that, and so on for ever.
            just_split = job.split and job.first.node_name and not entry.split
            if not just_split or verdict.refusal or old.refusal:
                self._handle.wake(job.first.uid)

    def _has_turn_coming(self, name: str) -> bool:
        pods = self._usage.jobs[name].pending
        return any(self._handle.queued[pod.uid].state is State.ACTIVE for pod in pods)

    def step(self) -> None:
        kind = self.outdated.popitem()[0]
        if not (heaps := self._kinds.get(kind)):
            self._latest.pop(kind, None)
            return
        sample = next(iter(heaps.values())).first()
        assert sample
        verdict = self._verdict(kind, sample[0])
        # Rights are taken back from all at once. Few have them.
        for old in [x for x in heaps if x and x.marks & ~verdict.marks]:
            while old in heaps and (head := heaps[old].first()):
                self._tell(head[0], verdict)
        latest = self._entries.get(name := self._latest.get(kind, ""))
        if (
            latest
            and (latest.kind, latest.verdict) == (kind, verdict)
            and self._has_turn_coming(name)
        ):
            return
        if heads := [head for old, x in heaps.items() if old != verdict and (head := x.first())]:
            self._latest[kind] = name = min(heads, key=lambda head: head[1])[0]
            self._tell(name, verdict)
            self.outdated[kind] = None
