"""An engine whose every write comes true at once. All its state is in the cluster's journal."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.journal import Journaled
from scheduler.config.load import Config
from scheduler.engine.commands import Bind, Call, Command, DeleteVictim, Outcome, Result, SetStatus
from scheduler.engine.engine import Engine
from scheduler.engine.entry import State
from scheduler.engine.ledger import Backoff
from scheduler.engine.reports import Fault, Preempted, Rejected, Report
from scheduler.framework.booking import Patch
from scheduler.framework.budgets import spend
from scheduler.framework.profile import Profile
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.resource_claims import CLAIM_TEMPLATES
from scheduler.objects.storage import STORAGE_CLASSES
from scheduler.objects.volumes import VOLUME_CLAIMS
from scheduler.simulation.controllers import Controllers

_DONE = Result(Outcome.DONE)


def gated(pod: Pod) -> str:
    if gates := ", ".join(pod.spec.scheduling_gates):
        return f"Scheduling is blocked due to non-empty scheduling gates: {gates}."
    return "A plugin's pre_enqueue keeps it out."


class Core:
    def __init__(self, config: Config, now: float) -> None:
        # Nobody waits for the engine here, so a large gang need not rest between trials.
        backoff = Backoff(
            config.initial_backoff, config.max_backoff, per_member=0, for_large_pods=False
        )
        self.engine = Engine(config.profiles, backoff, now)
        self.profile = self.engine.stand_in = next(iter(self.engine.profiles.values()))
        self.cluster, self.clock = self.engine.cluster, self.engine.clock
        # A plugin's pre-bind may act on the real world, so it is passed over unless this is set.
        self.makes_calls = False
        self.on_report: Callable[[Report], object] = lambda report: None
        self.controllers = Controllers(self.cluster, self.put)
        self._uids = Journaled[str, str](self.cluster.journal)
        # The pods that have come, changed or gone, for whoever clears this once it is switched on.
        self.moved, self.notes_moves = Journaled[int, Pod](self.cluster.journal), False
        self._versions = count()
        self._evicted: list[Pod] = []

    def pod(self, key: str) -> Pod | None:
        """By `namespace/name`."""
        return self.by_uid(self._uids[key]) if key in self._uids else None

    def by_uid(self, uid: str) -> Pod | None:
        entry = self.engine.queue.entries.get(uid)
        return entry.pod if entry else self.cluster.pods.get(uid) or self.cluster.member(uid)

    def pods(self) -> Iterator[Pod]:
        return filter(None, map(self.by_uid, self._uids.values()))

    def pending(self) -> list[Pod]:
        entries = sorted(self.engine.queue.entries.values(), key=lambda entry: entry.arrival)
        return [entry.pod for entry in entries]

    def profile_of(self, pod: Pod) -> Profile:
        return self.engine.profile_of(pod) or self.profile

    def message(self, pod: Pod) -> str:
        """Why it is pending."""
        entry = self.engine.queue.entries[pod.uid]
        if entry.state is State.GATED:
            return gated(pod)
        if entry.state is State.WAITING:
            return "It waits at Permit."
        return entry.rejection.message if entry.rejection else ""

    def put(self, kind: Kind[Any], key: str, value: Any) -> None:
        if kind is VOLUME_CLAIMS and value:
            value = self.controllers.with_class(value)
        self.engine.observe(kind, key, value)
        # Those that came earlier may have waited for it.
        if kind is STORAGE_CLASSES and value and value.default_since is not None:
            for each in list(self.cluster.objects(VOLUME_CLAIMS)):
                self.put(VOLUME_CLAIMS, each, self.cluster.store.seen(VOLUME_CLAIMS, each))
        elif kind is CLAIM_TEMPLATES:
            for pod in self.pending():
                self.put_pod(pod)

    def put_pod(self, pod: Pod) -> None:
        key = pod.key
        if key in self._uids and self._uids[key] != pod.uid:
            self._remove(self._uids[key])
        self._uids[key] = pod.uid
        if (pod.volumes or pod.resource_claims) and not pod.node_name:
            pod = self.controllers.provide(pod)
        self.engine.observe(PODS, pod.uid, pod)
        self._note(pod)
        if self.clock.now < pod.deleted_at < math.inf:
            self.clock.at(pod.deleted_at, self._remove, pod.uid)

    def _note(self, pod: Pod) -> None:
        if self.notes_moves:
            # Pods with equal labels share them.
            self.moved[hash((pod.namespace, id(pod.labels)))] = pod

    def remove_pod(self, pod: Pod) -> None:
        self._remove(pod.uid)

    def _remove(self, uid: str) -> None:
        if pod := self.by_uid(uid):
            del self._uids[pod.key]
            self._note(pod)
            self.engine.observe(PODS, uid, None)
            self.controllers.clean_up(pod)
            self.clock.at(math.inf, self._remove, uid)

    def remove_node(self, name: str) -> None:
        """With its pods."""
        self.put(NODES, name, None)
        # A revert changes their order, which must not decide the rows that later pods get.
        for pod in sorted(self.cluster.pods_on(name), key=lambda pod: pod.key):
            if pod.uid not in self.engine.queue.entries:
                self.remove_pod(pod)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        self.engine.fork()
        try:
            yield
        finally:
            self.engine.revert()

    def run(self) -> None:
        """Let the engine do all that it can without time passing."""
        while self._step():
            pass

    def advance(self, seconds: float) -> None:
        end = self.clock.now + seconds
        self.run()
        while self.clock.now < end:
            self.engine.advance(max(self.clock.now, min(end, self.clock.deadline)))
            self.run()

    def _step(self) -> bool:
        engine = self.engine
        if engine.in_cycle:
            engine.step()
        elif engine.reports:
            self.hear_reports()
        elif command := engine.next_command(urgent=True) or engine.next_command(urgent=False):
            self._carry_out(command)
        elif call := engine.next_call():
            self._call(call)
        elif engine.preparations.jobs and self.controllers.bind(engine.preparations.pods):
            pass
        elif self._evicted:
            spend(self.cluster, tuple(self._evicted))
            self._evicted.clear()
        elif engine.busy:
            engine.step()
        else:
            return False
        return True

    def _call(self, call: Call) -> None:
        self.engine.settle(call, call.run() if self.makes_calls else _DONE)

    def hear_reports(self) -> None:
        while self.engine.reports:
            self._hear(self.engine.reports.popleft())

    def _hear(self, report: Report) -> None:
        self.on_report(report)
        match report:
            case Fault(error):
                raise error
            case Preempted(victim):
                self._evicted.append(victim)
            case Rejected(rejection=rejection) if rejection.eviction:
                for victim in rejection.eviction.victims:
                    if victim.terminating:
                        self.remove_pod(victim)

    def _carry_out(self, command: Command) -> None:
        self.engine.settle(command, _DONE)
        now = self.clock.now
        match command:
            case Bind(pod, node_name):
                pod = self.engine.queue.entries[pod.uid].pod
                self.put_pod(replace(pod, node_name=node_name, scheduled_at=now, started_at=now))
            case SetStatus(pod, nominated_node_name=node_name):
                version = f"+{next(self._versions)}"
                self.put_pod(replace(pod, nominated_node_name=node_name, resource_version=version))
            case Patch(kind, key, value):
                self.put(kind, key, replace(value, resource_version=f"+{next(self._versions)}"))
            case DeleteVictim(pod, dry_run=False):
                self.remove_pod(pod)
