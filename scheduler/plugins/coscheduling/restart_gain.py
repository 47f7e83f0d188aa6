"""Whether evicting some broken gangs would let anything start that would not start otherwise."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.groups import Gang
from scheduler.framework.decision import Hold, Preempt, Rejection, Start, finish
from scheduler.framework.handle import Handle
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.unit import Unit, shape
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.plugins.coscheduling.args import args_in
from scheduler.preemption.candidates import is_slow, overdue_at
from scheduler.scheduling.cycle import decide
from scheduler.scheduling.messages import pod_name

# So many different jobs are tried on the room: broken gangs, and then the front of the queue.
_MOST_TRIED = 32


def replacements_of(handle: Handle, key: str) -> list[QueuedPod]:
    members = filter(None, map(handle.queued.get, handle.cluster.groups.members.get(key, ())))
    return [each for each in members if each.state is not State.GATED]


class RestartGain:
    def __init__(self, handle: Handle, gangs: Sequence[Gang], ignored: Container[str]) -> None:
        """The start of the `ignored` groups is no gain."""
        self._handle, self._cluster, self._gangs = handle, handle.cluster, gangs
        self._ignored = ignored
        # When time alone may change the answer.
        self.changes_at = math.inf

    def words(self) -> str:
        """What it would let happen, if anything."""
        cluster, gangs = self._cluster, self._gangs
        with cluster.journal.trial():
            self._remove(self._going())
            lacking_room = []
            for gang in gangs:
                if not (waiting := replacements_of(self._handle, gang.group.key)):
                    return ""
                mending = self._mending(gang, waiting)
                has_room = self._starts(mending)
                # Replacements that have room and still back off are being refused.
                refused = any(each.state is State.BACKOFF for each in waiting)
                if self._promised_soon(waiting[0]) or (has_room and not refused):
                    return ""
                lacking_room += [] if has_room else [(gang, mending)]
            with cluster.journal.trial():
                self._remove([pod for gang in gangs for pod in gang.placed])
                if any(self._starts(_afresh(*each)) for each in lacking_room):
                    return "it start afresh"
                others = list(filter(self._starts, islice(self._waiting_units(), _MOST_TRIED)))
            other = next((unit.pods[0] for unit in others if not self._starts(unit)), None)
        return f"{pod_name(other, gangs[0].group.reference.namespace)} start" if other else ""

    def _mending(self, gang: Gang, waiting: Sequence[QueuedPod]) -> Unit:
        return Unit(
            waiting[0].profile,
            tuple(self._handle.precedence.in_unit(each.pod) for each in waiting),
            gang.lacking,
            turned_back=any(each.turned_back_by for each in waiting),
            group=gang.group.key,
        )

    def _promised_soon(self, queued: QueuedPod) -> bool:
        args, last = args_in(queued.profile), queued.rejection
        soon = self._cluster.now() + (args.broken_gang_timeout_seconds if args else 0)
        return isinstance(last, Hold) and last.blocker.until <= soon

    def _starts(self, unit: Unit) -> bool:
        """Now, if need be by evicting."""
        if len(unit.pods) < unit.minimum:
            return False
        decision = finish(decide(unit))
        if isinstance(decision, Start | Preempt):
            return True
        if isinstance(decision, Rejection) and decision.diagnosis.retry_at > self._cluster.now():
            self.changes_at = min(self.changes_at, decision.diagnosis.retry_at)
        return isinstance(decision, Hold) and decision.blocker.saves_work

    def _going(self) -> list[Pod]:
        cluster, now, every = self._cluster, self._cluster.now(), self._cluster.pods.all()
        terminating = every.only(every.occupied() & (every.floats(columns.deleted_at) < math.inf))
        going = [
            x for x in terminating if overdue_at(x) > now and (x.preempted or not is_slow(x, now))
        ]
        self.changes_at = min([self.changes_at, *map(overdue_at, going)])
        return [*going, *cluster.pods.rows(filter(cluster.pods.__contains__, cluster.chosen))]

    def _remove(self, pods: Iterable[Pod]) -> None:
        """With the devices that were claimed for them alone."""
        cluster = self._cluster
        for pod in pods:
            cluster.put_pod(pod.uid, None)
            for key in pod.claim_keys:
                if claim := cluster.objects(RESOURCE_CLAIMS).get(key):
                    users = tuple(x for x in claim.reserved_for if x.uid != pod.uid)
                    allocation = claim.allocation if users else None
                    cluster.put(
                        RESOURCE_CLAIMS,
                        key,
                        replace(claim, allocation=allocation, reserved_for=users),
                    )

    def _waiting_units(self) -> Iterator[Unit]:
        queued, seen, own = self._handle.queued, set(), {x.group.key for x in self._gangs}
        rejected = [(each.key, last) for each in queued.values() if (last := each.rejection)]
        for _, last in sorted(rejected, key=lambda each: (not each[1].unit.placed, each[0])):
            unit, first = last.unit, last.unit.pods[0]
            kind = unit.group if unit.placed else (shape(first), unit.minimum)
            if (
                last.diagnosis.resolvable
                and kind not in seen
                and not (first.group in own or first.group in self._ignored)
            ):
                seen.add(kind)
                yield replace(unit, pods=tuple(x for x in unit.pods if x.uid in queued))


def _afresh(gang: Gang, mending: Unit) -> Unit:
    remade = (_remade(pod, mending.pods[0].priority) for pod in gang.placed)
    return replace(
        mending,
        pods=(*mending.pods, *remade),
        minimum=gang.lacking + len(gang.placed),
        min_resources=gang.group.min_resources,
    )


def _remade(pod: Pod, priority: int) -> Pod:
    """As its controller would make it. An ephemeral volume is made anew, wherever it goes."""
    volumes = tuple(each for each in pod.volumes if not each.template)
    return replace(pod.with_priority(priority), node_name="", stage=Stage.PENDING, volumes=volumes)
