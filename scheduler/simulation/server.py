"""A pretend API server with its kubelets. It keeps the objects, and applies an engine's commands.

The library, the commands and the engine's own tests all drive this one. Its state is in the
engine's journal, so a fork covers both.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.journal import Journaled
from scheduler.engine.engine import Engine
from scheduler.engine.pod_writes import applied
from scheduler.framework import commands
from scheduler.framework.commands import Call, Command, PodCommand, Result, WriteOutcome
from scheduler.framework.reports import Report
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.groups.keys import name_of_group
from scheduler.objects.meta import Kind
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.pod_fields import DEFAULT_GRACE
from scheduler.plugins.coscheduling.status import SetGroupStatus

DONE, _STALE = Result(WriteOutcome.DONE), Result(WriteOutcome.STALE)


class PretendServer:
    def __init__(self, engine: Engine, *, instant_grace: float = DEFAULT_GRACE) -> None:
        """A victim whose grace period is no longer than `instant_grace` goes at once."""
        self.engine, self.cluster, self.timers = engine, engine.cluster, engine.timers
        self._instant_grace, journal = instant_grace, engine.cluster.journal
        self._pods, self._uids = Journaled[str, Pod](journal), Journaled[str, str](journal)
        self._objects = Journaled[tuple[Kind[Any], str], Any](journal)
        self._versions = count()

    def pod(self, key: str) -> Pod | None:
        """By `namespace/name`."""
        return self._pods[self._uids[key]] if key in self._uids else None

    def by_uid(self, uid: str) -> Pod | None:
        return self._pods.get(uid)

    def pods(self) -> Iterator[Pod]:
        return iter(self._pods.values())

    def put(self, kind: Kind[Any], key: str, value: Any) -> None:
        """Of any kind but pods. None deletes it."""
        if value is None:
            self._objects.pop((kind, key), None)
        else:
            self._objects[kind, key] = value
        self.publish(kind, key, value)

    def put_pod(self, pod: Pod) -> None:
        """It replaces any other pod of its name."""
        key = pod.key
        if self._uids.get(key, pod.uid) != pod.uid:
            self.remove_pod(self._pods[self._uids[key]])
        self._uids[key], self._pods[pod.uid] = pod.uid, self.engine.trimmed(pod)
        self.publish(PODS, pod.uid, self._pods[pod.uid])
        if self.timers.now < pod.deleted_at < math.inf:
            self.timers.at(pod.deleted_at, self.grace_ends, pod.uid)

    def remove_pod(self, pod: Pod) -> None:
        if self._pods.pop(pod.uid, None):
            del self._uids[pod.key]
            self.timers.cancel(self.grace_ends, pod.uid)
            self.publish(PODS, pod.uid, None)

    def grace_ends(self, uid: str) -> None:
        self.remove_pod(self._pods[uid])

    def stops_at_once(self, pod: Pod) -> bool:
        left = pod.deleted_at - self.timers.now if pod.terminating else pod.spec.grace_seconds
        return left <= 0 or max(left, pod.spec.grace_seconds) <= self._instant_grace

    def publish(self, kind: Kind[Any], key: str, value: Any) -> None:
        """As a watch."""
        self.engine.observe(kind, key, value)

    def write(self, command: Command, kind: Kind[Any], key: str, value: Any) -> None:
        """Keep what a command has made of an object."""
        if kind not in GROUP_KINDS:
            value = replace(value, resource_version=f"+{next(self._versions)}")
        self.put_pod(value) if kind is PODS else self.put(kind, key, value)

    def apply(self, command: Command) -> Result:
        if isinstance(command, commands.Patch):
            kind, key = command.kind, command.key
            old = self.pod(key) if kind is PODS else self._objects.get((kind, key))
            if (old.resource_version if old else "") != command.value.resource_version:
                return _STALE
            self.write(command, kind, key, command.value)
        elif isinstance(command, SetGroupStatus):
            kind, key = command.api.kind, name_of_group(command.group.key)
            if (group := self._objects.get((kind, key))) is None:
                return _STALE
            self.write(command, kind, key, replace(group, status=command.status))
        elif isinstance(command, PodCommand):
            pod = self._pods.get(command.pod.uid)
            if pod is None or (after := applied(command, pod, self.timers.now)) is None:
                return _STALE
            if after is not pod:
                self.write(command, PODS, pod.uid, after)
            if after.terminating > pod.terminating and self.stops_at_once(pod):
                self.remove_pod(pod)
        return DONE

    def carry_out(self, command: Command) -> None:
        self.engine.settle(command, self.apply(command))

    def call(self, call: Call) -> None:
        self.engine.settle(call, call.run())

    def hear(self, report: Report) -> None:
        """Each of the engine's reports, in order."""

    def hear_reports(self) -> None:
        while self.engine.reports:
            self.hear(self.engine.reports.popleft())

    def step(self) -> bool:
        """Do one thing, in the order of the live service, and say whether there was any."""
        engine = self.engine
        if engine.reports and not engine.in_cycle:
            self.hear_reports()
        elif command := self.next_command(urgent=True):
            self.carry_out(command)
        elif not engine.in_cycle and (call := self.next_call()):
            self.call(call)
        elif not engine.in_cycle and self.run_controllers():
            pass
        elif engine.busy:
            engine.step()
        elif command := self.next_command(urgent=False):
            self.carry_out(command)
        else:
            return bool(engine.reports) or engine.busy
        return True

    def run_controllers(self) -> bool:
        """Let controllers catch up before the next cycle, and say whether they did anything."""
        return False

    def next_command(self, *, urgent: bool) -> Command | None:
        return self.engine.next_command(urgent=urgent)

    def next_call(self) -> Call | None:
        return self.engine.next_call()

    def run(self) -> None:
        """Let the engine do all that it can without time passing."""
        while self.step():
            pass

    def advance(self, seconds: float) -> None:
        end = self.timers.now + seconds
        self.run()
        while self.timers.now < end:
            self.engine.advance(max(self.timers.now, min(end, self.timers.deadline)))
            self.run()
