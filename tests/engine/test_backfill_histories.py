"""Random histories of jobs that end: none starts after its promised time without a counted cause,
and none that can fit waits for ever.

The model reads the manifests, and of the engine's reports only the slips.
"""

import math
import random
from collections import Counter

import pytest

from scheduler.engine.host import Host
from scheduler.framework.decision import Hold, Start
from scheduler.plugins.holds.forecast import Forecasts
from scheduler.plugins.holds.slips import Slipped
from tests.builders import container, gang, node, pod, priority_class
from tests.engine.test_histories import PORT, moment
from tests.engine.test_hold_histories import GROUP, name_of
from tests.world import World, with_args

LIMITS = 100, 300, 1000, 3000
GRACE = 20


def group_of(manifest):
    return manifest["metadata"].get("labels", {}).get(GROUP)


class Queueing:
    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.unlimited, self.priorities, self.mishaps = (seed >> bit & 1 for bit in range(3))
        args = {"holdAfterSeconds": 50, "giveUpAfterSeconds": 2000, "depth": dice.randint(1, 4)}
        world = self.world = World(with_args("Backfill", **args))
        world.kubelets = True
        self.size = dice.randint(2, 3)
        world.add(priority_class("low", -10, minimum=1000, seconds=dice.choice([30, 200])))
        for n in range(2 * self.size):
            world.add(node(f"n{n}", cpu=16, gpu=4, labels={"rack": "ab"[n % 2]}))
        self.number, self.heard, self.seen = 0, 0, Counter()
        # By a job's name, its true run time. By a pod's, the time that it has been promised.
        self.runs, self.promises = {}, {}

    def pods(self):
        return [each for key, each in self.world.objects.items() if key[0] == "Pod"]

    def waiting(self):
        return {name_of(x): x for x in self.pods() if "nodeName" not in x["spec"]}

    def arrive(self, *, small=False):
        dice, name = self.dice, f"j{self.number}"
        self.number += 1
        limit = dice.choice(LIMITS)
        self.runs[name] = min(limit + GRACE, dice.randint(10, 2 * limit))
        if self.mishaps and dice.random() < 0.1:
            self.runs[name] = limit + 100
        gpus = 1 if small else dice.choice([1, 1, 2, 3, 4])
        ports = PORT * (not small and dice.random() < 0.1)
        fields = {
            "containers": [container(cpu=dice.choice([1, 4]), gpu=gpus, ports=ports)],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE,
        }
        if not (self.unlimited and dice.random() < 0.5):
            fields["activeDeadlineSeconds"] = limit
        if self.priorities and not small:
            fields |= dice.choice([{}, {}, {"priority_class": "low"}, {"priority": 10}])
        if small or dice.random() < 0.7:
            return self.world.add(pod(name, **fields))
        members = dice.randint(2, 2 * self.size)
        group, *pods = gang(name, members, **fields)
        if members <= self.size and dice.random() < 0.5:
            group["metadata"]["annotations"] = {"tenure/topology-required": "rack"}
        return self.world.add(group, *pods)

    def end_of(self, manifest):
        began, job = manifest.get("status", {}).get("startTime"), group_of(manifest)
        return moment(began) + self.runs[job or name_of(manifest)] if began else math.inf

    def wait(self, seconds):
        world, end = self.world, self.world.now + seconds
        while world.now < end:
            world.advance(
                min(end, world.timers.deadline, *map(self.end_of, self.pods())) - world.now
            )
            # A gang's members end together.
            world.lagging = True
            for each in self.pods():
                if self.end_of(each) <= world.now:
                    world.delete(name_of(each))
            world.lagging = False
            world.run()
            self.check()

    def happen(self):
        dice = self.dice
        match dice.choices(range(4), [6, 6, 0.5, 0.5 * self.mishaps])[0]:
            case 0:
                self.arrive()
            case 1:
                self.wait(dice.choice([1, 30, 300]))
            case 2:
                self.promises = {k: v for k, v in self.promises.items() if self.world.hold(k)}
                self.world.restart()
            case 3 if self.waiting():
                doomed = dice.choice(list(self.waiting().values()))
                job = group_of(doomed)
                for each in [x for x in self.pods() if group_of(x) == job] if job else [doomed]:
                    self.world.delete(name_of(each))
        self.check()

    def check(self):
        self.check_the_slips()
        self.check_the_times()
        self.check_nobody_is_left_asleep()

    def check_the_slips(self):
        reports, self.heard = self.world.reports[self.heard :], len(self.world.reports)
        possible = {"earlier_pod"} if self.priorities else set()
        possible |= {"overrun", "earlier_pod"} if self.mishaps else set()
        for slip in (each for each in reports if isinstance(each, Slipped)):
            self.seen[slip.cause] += 1
            assert slip.cause in possible, f"{slip.pod.name} slipped for {slip.cause}"
            job = slip.pod.name.partition("-")[0]
            self.promises = {k: v for k, v in self.promises.items() if k.partition("-")[0] != job}

    def check_the_times(self):
        world, waiting = self.world, self.waiting()
        self.seen["kept"] += len(self.promises.keys() - waiting.keys())
        self.promises = {name: time for name, time in self.promises.items() if name in waiting}
        for name in waiting:
            hold, old = world.hold(name) or {}, self.promises.get(name, math.inf)
            time = moment(hold["startsBy"]) if "startsBy" in hold else math.inf
            self.seen["no time"] += bool(hold) and time == math.inf
            if world.nominated(name):
                # Its victims are on their way.
                self.promises.pop(name, None)
                continue
            assert world.now < time <= old, f"{name} is late or put off, and no slip is counted"
            if time < math.inf:
                self.promises[name] = time

    def check_nobody_is_left_asleep(self):
        engine = self.world.engine
        for uid, entry in list(engine.queue.pods.items()):
            decision = engine.preview(uid)
            assert not isinstance(decision, Start), f"{entry.pod.name} could start"
            if isinstance(decision, Hold) and not self.priorities and not self.mishaps:
                assert isinstance(entry.rejection, Hold), f"{entry.pod.name} could hold"
        kept, rebuilt = engine.observers.get(Forecasts), Forecasts(Host(engine, "tenure"))
        kept.all(), rebuilt.all()
        assert all(kept.get(uid) == rebuilt.get(uid) for uid in engine.cluster.reservations)

    def outlast_a_stream_of_small_jobs(self):
        """There is always one that would take any GPU that frees."""
        self.check = lambda: (self.check_the_slips(), self.check_the_times())
        # Those of a lower priority may well wait for as long as the stream lasts.
        before = {k for k, x in self.waiting().items() if x["spec"].get("priority", 0) >= 0}
        for _ in range(400):
            if not before & self.waiting().keys():
                return
            while len(self.waiting().keys() - before) < 3:
                self.arrive(small=True)
            self.wait(300)
        raise AssertionError(f"{before & self.waiting().keys()} starve")

    def play(self, events):
        for _ in range(events):
            self.happen()
        self.outlast_a_stream_of_small_jobs()
        return self.seen


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in range(8, 64, 8))]
)
def test_promises_are_kept_and_nobody_starves(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 8):
        print("seed", seed)
        seen += Queueing(seed).play(40)
    assert min(seen["kept"], seen["no time"]) > 0
