"""Keeps track of gangs: who is a member, since when each has run, and who must wait for whom."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.gang import Gang
from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry, State
from scheduler.engine.gang_timeouts import GangTimeouts
from scheduler.engine.group_statuses import GroupStatuses
from scheduler.engine.ledger import SMALL_GANG, Ledger
from scheduler.framework.cycle import Reason, Rejection, unavailable
from scheduler.framework.plugin import UNSUPPORTED, Change
from scheduler.objects.pod import PODS, WAITING, Pod
from scheduler.objects.pod_group import LABEL, POD_GROUPS, GroupStatus


class Muster(NamedTuple):
    """The pods that share a turn: one alone, or members with their gang or why they must wait."""

    entries: list[Entry]
    gang: Gang | None = None
    rejection: Rejection | None = None
    not_before: float = -math.inf


class Unstarted(NamedTuple):
    profile: str
    since: float
    half_bound: bool


def _stage(placed: Pod | None) -> bool | None:
    return placed.scheduled_at == WAITING if placed else None


class Gangs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._cluster = ledger, ledger.cluster
        self.statuses = GroupStatuses(ledger)
        self._timeouts = GangTimeouts(ledger, self._remind)
        # The gangs that have pods in the queue and lack members.
        self.unstarted = Journaled[str, Unstarted](ledger.cluster.journal)
        # Those to look at before the next cycle, and whether to wake them then.
        self.stale = Journaled[str, bool](ledger.cluster.journal)
        self._not_before = Journaled[str, float](ledger.cluster.journal)
        ledger.listeners.append(self._changed)

    def observe(self, uid: str, pod: Pod | None) -> None:
        """Take in a pod's new version, before the rest of the engine does."""
        cluster, old = self._cluster, self._cluster.member(uid)
        new = pod if pod and pod.group else None
        if not (old or new):
            return
        leaves = old and (
            not new or new.terminating or new.phase == "Failed" or new.group != old.group
        )
        ends = old and new and new.finished > old.finished
        if old and (leaves or ends) and (gang := cluster.gang(old.group)):
            # Its replacement must not move the time from which the gang has run.
            cluster.put_gang_start(old.group, gang.started_at)
        cluster.put_member(uid, new)
        if old and leaves and (gang := cluster.gang(old.group)) and not gang.standing:
            cluster.put_gang_start(old.group, math.inf)
        for member in filter(None, (old, new)):
            self.statuses.review(member.group)
            if leaves or not old:
                self._mark(member.group, wake=bool(leaves) or member.phase == "Succeeded")

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if kind is POD_GROUPS:
            key = (old or new).key
            if not (old and new and old.uid == new.uid):
                self._cluster.put_gang_start(key, None)
                self.statuses.forget(key)
                self._timeouts.forget(key)
            elif old.min_member < new.min_member:
                # A gang that runs does not become half bound by that.
                self._cluster.put_gang_start(key, self._cluster.gang_under(old).started_at)
            blank = GroupStatus()
            if not (old and new and replace(old, status=blank) == replace(new, status=blank)):
                self.statuses.review(key)
                self._mark(key, wake=True)
        elif kind is PODS and (key := (old or new).group) and _stage(old) != _stage(new):
            self.statuses.review(key)
            self._mark(key, wake=True)

    def _mark(self, key: str, *, wake: bool) -> None:
        if key in self._cluster.members:
            self.stale[key] = wake or self.stale.get(key, False)
        else:
            for known in (self.stale, self.unstarted, self._not_before):
                known.pop(key, None)
            self._timeouts.forget(key)

    def _queued(self, key: str) -> list[Entry]:
        entries = self._ledger.queue.entries
        found = (entries[uid] for uid in self._cluster.members.get(key, ()) if uid in entries)
        return sorted(found, key=lambda entry: entry.arrival)

    def reset(self) -> None:
        self.statuses.reset()
        self._cluster.gang_deadlines.clear()
        for key in self._cluster.members:
            self._remind(key)

    def _remind(self, key: str) -> None:
        self._mark(key, wake=False)

    def review(self) -> tuple[Gang, str] | None:
        """Look at one gang that has changed. If it is to be evicted, return it and any cause."""
        key, wake = self.stale.popitem()
        gang, clock = self._cluster.gang(key), self._ledger.clock
        cause = ""
        if gang and (gang.half_bound or self._timeouts.watches(key)):
            cause = self._timeouts.review(gang, self._queued(key))
        if wake or key not in self.unstarted or (gang and gang.standing):
            self._update(key, gang, wake)
        if gang and gang.doomed and gang.placed[0].spec.scheduler_name in self._ledger.profiles:
            clock.at(clock.now + self._ledger.backoff.longest, self._remind, key)
            return gang, cause
        return (gang, cause) if gang and cause else None

    def _update(self, key: str, gang: Gang | None, wake: bool) -> None:
        queue, entries = self._ledger.queue, self._queued(key)
        half_bound = gang is not None and gang.half_bound
        pending = [each for each in entries if each.state is not State.GATED]
        if (pending or (entries and half_bound)) and (gang is None or gang.lacking):
            since = min(each.pod.created_at for each in entries)
            self.unstarted[key] = Unstarted(entries[0].profile.name, since, half_bound)
        elif half_bound and gang and gang.placed[0].spec.scheduler_name in self._ledger.profiles:
            first = gang.placed[0]
            self.unstarted[key] = Unstarted(first.spec.scheduler_name, first.created_at, True)
        else:
            self.unstarted.pop(key, None)
        for entry in entries:
            if entry.half_bound != half_bound:
                queue.note(entry.pod.uid, half_bound=half_bound)
        parked = [each for each in entries if each.state is State.PARKED and wake]
        if gang and gang.lacking:
            # One is enough, since it brings the others along.
            parked = parked[:1]
        elif gang:
            parked = [each for each in parked if each.rejection and each.rejection.shortfall]
        for entry in parked:
            queue.wake(entry.pod.uid)

    def muster(self, entry: Entry) -> Muster:
        profile, key = entry.profile, entry.pod.group

        def told(
            entries: list[Entry], why: str, reason: Reason = Reason.WAITING_FOR_MEMBERS
        ) -> Muster:
            rejection = Rejection(unavailable(profile, why), shortfall=f"{why}.", reason=reason)
            if cause := self._timeouts.causes.get(key):
                rejection = rejection.saying(cause)
            return Muster(entries, rejection=rejection)

        if mark := entry.pod.spec.gang_mark:
            why = f"{UNSUPPORTED} {mark}; pods join a PodGroup with the label {LABEL}"
            return told([entry], why, Reason.UNSUPPORTED)
        if not key:
            return Muster([entry])
        if profile.coscheduling is None:
            why = f"the label {LABEL} needs Coscheduling, which the profile disables"
            return told([entry], why, Reason.UNSUPPORTED)
        gang = self._cluster.gang(key)
        if gang is None:
            return told([entry], f"PodGroup {key} does not exist", Reason.WAITING_FOR_GROUP)
        if self._ledger.clock.now < gang.settled_at:
            return Muster([entry], not_before=gang.settled_at)
        if not gang.lacking:
            return Muster([entry])
        wanted = gang.group.min_member
        if wanted > max(SMALL_GANG, len(self._cluster.members[key])):
            return told([entry], f"PodGroup {key} has fewer than {wanted} members")
        siblings = [each for each in self._queued(key) if each.profile is profile]
        if any(each.state in (State.WAITING, State.PREEMPTING) for each in siblings):
            return told([entry], f"PodGroup {key} is starting with other members first")
        ready = [each for each in siblings if each.state in (State.ACTIVE, State.PARKED)]
        resting = [each.retry_at for each in siblings if each.state is State.BACKOFF]
        if len(ready) + len(resting) < gang.lacking:
            there = gang.standing + len(ready) + len(resting)
            count = f"{there} of" if wanted <= SMALL_GANG else "fewer than"
            return told(ready, f"PodGroup {key} has {count} {wanted} members")
        not_before = self._not_before.get(key, -math.inf)
        if len(ready) < gang.lacking:
            not_before = max(not_before, *resting)
        if not gang.standing:
            # Whatever its status says, this is a new run.
            self._cluster.put_gang_start(key, math.inf)
        self._mark(key, wake=False)
        return Muster(ready, gang, not_before=not_before)

    def failed(self, entries: list[Entry], rejection: Rejection) -> None:
        rule = entries[0].profile.coscheduling
        rest = self._ledger.backoff.between_trials(len(entries))
        if rule and not rejection.eviction:
            rest = max(rest, rule.backoff)
        promised = rejection.obstacle.until if rejection.obstacle and rejection.hold else math.inf
        key, now = entries[0].pod.group, self._ledger.clock.now
        # A half-bound gang has a last trial before it times out.
        deadline = self._cluster.gang_deadlines.get(key, now)
        self._not_before[key] = min(now + rest, promised, deadline if deadline > now else math.inf)
