"""Runs a workload through time, playing its kubelets and controllers. See docs/simulate.md.

The clock jumps to the next arrival, end of a pod or timer of the engine. Checkpoints are no such
events: they are brought up to date before each jump's decisions, which alone could tell.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from scheduler.framework.keyed_heap import KeyedHeap
from scheduler.framework.reports import Notice, Preempted, Rejected, Report, Scheduled
from scheduler.objects.groups.keys import name_of_group
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.slips import Slipped
from scheduler.preemption.cost import gpus
from scheduler.simulation.load.references import assumptions
from scheduler.simulation.replay.arrival import Arrival
from scheduler.simulation.replay.record import (
    Attempt,
    PromisedStart,
    Replay,
    ReplayedJob,
    utilization,
    waited,
    waits,
    waits_by_size,
    waits_by_team,
)
from scheduler.simulation.replay.scenario import Scenario
from scheduler.simulation.replay.timing import LONGEST, span

# A plugin may turn a pod back for ever, with a timer each time.
MOST_RETRIES = 1000
# Wording a status takes a fiftieth of a step.
_STEPS_PER_STATUS = 32


@dataclass
class _Life:
    """A pod, across its evictions."""

    arrival: Arrival
    # The seconds of work that earlier attempts saved.
    saved: float = 0
    attempt: Attempt = field(init=False)
    # The deadline of this attempt comes before its work is done.
    overdue: bool = False


class Replayer:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._world, self._start = scenario, scenario.world, scenario.start
        # By UID, which is new for each attempt.
        self._lives: dict[str, _Life] = {}
        self._arrivals: KeyedHeap[str, tuple[float, int]] = KeyedHeap()
        self._ends: KeyedHeap[str, tuple[float, int]] = KeyedHeap()
        self._checkpoints: KeyedHeap[str, tuple[float, int]] = KeyedHeap()
        self._serials = count()
        self._attempts: list[Attempt] = []
        # By a pod's key, with those of its claims.
        self._gpus: dict[str, int] = {}
        self._finished, self._retries = 0, 0
        # The pods that make up the jobs, each once.
        self._submitted = [each for each in scenario.arrivals if not each.pod.node_name]
        self._last, self._lost_cpu, self._lost_gpu = 0.0, 0.0, 0.0

    @property
    def _now(self) -> float:
        return self._world.timers.now - self._start

    def run(self, name: str, progress: Callable[[str], object]) -> Replay:
        with self._world.reporting_to(self._hear):
            self._play(name, progress)
        return self._result(name)

    def _play(self, name: str, progress: Callable[[str], object]) -> None:
        world = self._world
        for arrival in self._scenario.arrivals:
            pod, life = arrival.pod, _Life(arrival)
            if pod.node_name:
                self._lives[pod.uid] = life
                self._begin(life, pod.scheduled_at - self._start)
                self._started(pod.uid, pod.node_name, pod.scheduled_at, pod.started_at)
            else:
                self._expect(life, pod.created_at)
        time, steps = self._start, count()
        while time < math.inf:
            if time > self._start + LONGEST or self._retries > MOST_RETRIES:
                bound = "100 years" if self._retries <= MOST_RETRIES else "fruitless retries"
                self._scenario.warnings.append(f"the replay was stopped after {bound}")
                break
            self._step(time)
            if next(steps) % _STEPS_PER_STATUS == 0:
                progress(f"{name}: {span(self._now)} replayed, {self._finished:,} pods finished")
            due = [first[1][0] for first in (self._arrivals.first(), self._ends.first()) if first]
            self._retries += not due
            time = max(time, min((*due, world.timers.deadline)))

    def _step(self, time: float) -> None:
        self._world.engine.advance(time)
        # Ends first: a pod that is done at this very second is nobody's victim.
        for agenda, act in (
            (self._ends, self._finish),
            (self._checkpoints, self._save),
            (self._arrivals, self._arrive),
        ):
            while (first := agenda.first()) and first[1][0] <= time:
                agenda.discard(first[0])
                act(first[0])
        self._scenario.loader.count_budgets()
        self._world.run()

    def _expect(self, life: _Life, time: float, name: str = "") -> None:
        """As a controller would make it, with a name of its own or under the same."""
        old, serial = life.arrival.pod, next(self._serials)
        pod = Pod(
            # Holds of one second are ordered by UID, and the queue by arrival. So the two agree.
            f"replay-{serial:012}",
            old.namespace,
            name or old.name,
            old.spec,
            old.requests,
            old.labels,
            old.annotations,
            old.controller,
            old.group,
            old.volumes,
            old.resource_claims,
            created_at=time,
        )
        life.arrival = life.arrival._replace(pod=pod)
        self._lives[pod.uid] = life
        self._arrivals.put(pod.uid, (time, serial))

    def _begin(self, life: _Life, queued: float) -> None:
        pod = life.arrival.pod
        life.attempt = Attempt(pod.key, pod.priority, dict(pod.requests.amounts), queued)
        self._attempts.append(life.attempt)
        self._last = max(self._last, self._now)

    def _arrive(self, uid: str) -> None:
        world, life = self._world, self._lives[uid]
        self._begin(life, self._now)
        if (group := life.arrival.group) and group.key not in world.cluster.objects(POD_GROUPS):
            world.put(POD_GROUPS, group.key, group)
        world.put_pod(life.arrival.pod)
        pod = world.engine.amended(world.by_uid(uid) or life.arrival.pod)
        life.attempt.requests, self._gpus[pod.key] = dict(pod.requests.amounts), gpus(pod)

    def _started(self, uid: str, node_name: str, time: float, start_time: float) -> None:
        """`start_time` is the kubelet's, from which a deadline counts."""
        life, serial = self._lives[uid], next(self._serials)
        life.attempt.node, life.attempt.started = node_name, time - self._start
        self._last, self._retries = self._now, 0
        _, duration, interval = life.arrival.timing
        pod, end = life.arrival.pod, time + duration - life.saved
        deadline = start_time + (pod.spec.deadline_seconds or math.inf)
        life.overdue = deadline < end
        if life.overdue:
            end = min(end, deadline + pod.spec.grace_seconds * (not self._world.stops_at_once(pod)))
        if end < math.inf:
            self._ends.put(uid, (end, serial))
        if interval < math.inf:
            self._checkpoints.put(uid, (time + interval, serial))

    def _save(self, uid: str) -> None:
        if pod := self._world.by_uid(uid):
            now, interval = self._world.timers.now, self._lives[uid].arrival.timing.interval
            latest = now - (now - pod.scheduled_at) % interval
            self._world.put_pod(replace(pod, checkpointed_at=latest))
            self._checkpoints.put(uid, (latest + interval, next(self._serials)))

    def _ended(self, uid: str) -> _Life:
        life = self._lives.pop(uid)
        self._last = life.attempt.ended = self._now
        self._ends.discard(uid)
        self._checkpoints.discard(uid)
        return life

    def _finish(self, uid: str) -> None:
        life = self._lives[uid]
        self._expire(uid) if life.overdue else self._succeed(uid)
        if group := life.arrival.group:
            self._clear_away(group.key)

    def _expire(self, uid: str) -> None:
        """The pod fails. Its controller then ends the rest of its gang, and makes none again."""
        world = self._world
        members = world.cluster.groups.members.get(self._lives[uid].arrival.pod.group, {})
        for each in dict.fromkeys((uid, *members)):
            if (life := self._lives.get(each)) is None:
                continue
            # A member whose work is done at this very second has finished.
            if life.overdue or self._ends.get(each, (math.inf, 0))[0] > world.timers.now:
                self._ended(each).attempt.expired = True
                world.remove_pod(life.arrival.pod)

    def _clear_away(self, key: str) -> None:
        """A table's gang, once all of it has ended. A long table would else pile them up."""
        members = self._world.cluster.groups.members.get(key, {})
        if self._lives.keys().isdisjoint(reversed(members)):
            for pod in list(members.values()):
                self._world.remove_pod(pod)
            self._world.put(POD_GROUPS, key, None)

    def _succeed(self, uid: str) -> None:
        world, arrival = self._world, self._ended(uid).arrival
        self._finished += 1
        if (pod := world.by_uid(uid)) and pod.group:
            # It still counts towards its gang's minimum.
            world.put_pod(replace(pod, phase="Succeeded"))
            world.controllers.clean_up(pod)
        elif pod:
            world.remove_pod(pod)
        if name := next(arrival.successors, ""):
            life = _Life(arrival)
            self._expect(life, world.timers.now, name)
            if not arrival.pod.group:
                self._submitted.append(life.arrival)

    def _evicted(self, victim: Pod, preemptor: Pod) -> None:
        life, now = self._ended(victim.uid), self._world.timers.now
        saved_at = min(now, max(victim.scheduled_at, victim.checkpointed_at))
        self._scenario.missing += self._scenario.loader.references.of_disruption(victim, preemptor)
        life.saved += saved_at - victim.scheduled_at
        life.attempt.preemptor, life.attempt.lost = preemptor.key, now - saved_at
        self._lost_cpu += victim.requests.amounts.get("cpu", 0) / 1000 * life.attempt.lost
        self._lost_gpu += gpus(victim) * life.attempt.lost
        gone_at = there.deleted_at if (there := self._world.by_uid(victim.uid)) else now
        self._last = life.attempt.ended = gone_at - self._start
        # It comes in a later step, and so with the rest of its gang.
        self._expect(life, gone_at)

    def _slipped(self, slip: Slipped) -> None:
        for uid in self._world.cluster.groups.members.get(slip.pod.group) or [slip.pod.uid]:
            if (life := self._lives.get(uid)) and life.attempt.started is None:
                promises = life.attempt.promises
                if promises and not promises[-1].slip:
                    promises[-1].slip = slip.cause.value
                elif uid == slip.pod.uid:
                    by = slip.promised - self._start
                    promises.append(PromisedStart(self._now, by, slip.cause.value))

    def _hear(self, report: Report) -> None:
        match report:
            case Scheduled(pod, node_name):
                self._started(pod.uid, node_name, self._world.timers.now, self._world.timers.now)
            case Preempted(victim, preemptor):
                self._evicted(victim, preemptor)
            case Rejected(pod, _, diagnosis) if diagnosis and pod.uid in (diagnosis.promises or ()):
                promises = self._lives[pod.uid].attempt.promises
                by = (diagnosis.promises or {})[pod.uid].start - self._start
                # A hold may have no time, and then it promises nothing.
                if by < math.inf and (not promises or promises[-1].slip or promises[-1].by != by):
                    promises.append(PromisedStart(self._now, by))
            case Slipped() if report.promised < math.inf:
                self._slipped(report)
            case Notice():
                self._scenario.warnings.append(str(report))

    def _jobs(self, waited: dict[str, float]) -> list[ReplayedJob]:
        jobs: dict[tuple[str, str], ReplayedJob] = {}
        for each in self._submitted:
            pod, key = each.pod, each.pod.key
            if key in waited:
                name = each.job or name_of_group(pod.group).partition("/")[2] or pod.name
                job = ReplayedJob(name, each.team or pod.namespace)
                job = jobs.setdefault((pod.group, "" if pod.group else key), job)
                job.pods.append(key)
                job.gpus, job.waited = (
                    job.gpus + self._gpus.get(key, 0),
                    max(job.waited, waited[key]),
                )
        return list(jobs.values())

    def _result(self, name: str) -> Replay:
        world, attempts, end = self._world, self._attempts, self._last
        nodes = dict(sorted((x.name, dict(x.allocatable)) for x in world.cluster.nodes if x.name))
        promises = [promise for each in attempts for promise in each.promises]
        # Their attempts come first, and they have not waited to get there.
        stood = sum(bool(arrival.pod.node_name) for arrival in self._scenario.arrivals)
        unborn = {
            life.arrival.pod.key: "The replay was stopped before it arrived."
            for uid, life in self._lives.items()
            if world.by_uid(uid) is None
        }
        jobs = self._jobs(waited(attempts[stood:], end))
        # The wait of one that never starts says only how long the replay was.
        begun = {each.pod for each in attempts if each.started is not None}
        served = [job for job in jobs if not begun.isdisjoint(job.pods)]
        # Pods that come back, and a Job's later ones, follow from how the replay went.
        came = [
            x.pod.created_at - self._start for x in self._scenario.arrivals if not x.pod.node_name
        ]
        first, last = (min(max(0, pick(came, default=0)), end) for pick in (min, max))
        return Replay(
            name=name,
            start=rfc3339(self._start),
            duration=end,
            finished=self._finished,
            expired=sum(each.expired for each in attempts),
            evictions=sum(each.preemptor is not None for each in attempts),
            lost_cpu_hours=round(self._lost_cpu / 3600, 4),
            lost_gpu_hours=round(self._lost_gpu / 3600, 4),
            utilization=utilization(attempts, nodes, end),
            first_arrival=first,
            last_arrival=last,
            utilization_during_arrivals=utilization(attempts, nodes, last, first),
            waits=list(waits(attempts[stood:], end)),
            waits_by_size=waits_by_size(served),
            waits_by_team=waits_by_team(served),
            promised=len(promises),
            slips=dict(sorted(Counter(each.slip for each in promises if each.slip).items())),
            pending={pod.key: world.message(pod) for pod in world.pending()} | unborn,
            nodes=nodes,
            jobs=jobs,
            attempts=attempts,
            warnings=self._scenario.warnings,
            not_simulated=self._scenario.loader.not_simulated,
            assumptions=assumptions(self._scenario.missing),
        )
