"""Random histories keep both promises: no victim before its time, no preemptor after its time.

The model reads the manifests, and of the engine's reports only the slips.
"""

import math
import random
import re
from collections import Counter

import pytest

from scheduler.cluster.reservations import Reservation
from scheduler.engine.host import Host
from scheduler.framework.commands import Bind, DeleteVictim, SetStatus
from scheduler.framework.decision import Hold, Preempt, Rejection
from scheduler.plugins.holds.forecast import Forecasts
from scheduler.plugins.holds.slips import Slipped
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    container,
    member,
    node,
    pod,
    pod_group,
    priority_class,
    spread,
    term,
)
from tests.engine.test_histories import PORT, moment, order, promised
from tests.world import World

CLASSES = {"low": 0, "batch": 10, "urgent": 100, "top": 1000}
GROUP = "scheduling.x-k8s.io/pod-group"
# The longest that writes or the watch are held up.
DELAY = 2


def name_of(manifest):
    return manifest["metadata"]["name"]


def group_of(manifest):
    return manifest["metadata"]["labels"].get(GROUP)


def cpu(manifest):
    return int(manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def has_port(manifest):
    return bool(manifest["spec"]["containers"][0]["ports"])


class Promising:
    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.gangs, self.tangled, self.mishaps = (seed >> bit & 1 for bit in range(3))
        self.world = World()
        self.world.victims_linger = True
        self.world.interfere = self.inspect
        self.seen = Counter()
        self.number = self.heard = 0
        # By name: the time promised, and the number of the event at which it was made.
        self.promises = {}
        # The number of the latest event of each cause, and at which each pod was given room.
        self.happened, self.moved = {}, {}
        self.gang_starts, self.gang_orders, self.orders = {}, {}, {}
        self.world.add(*map(self.some_class, CLASSES))
        self.world.add(*(self.some_node(f"n{each}") for each in range(dice.randint(1, 4))))
        for each in range(3 * len(self.all("Node"))):
            self.world.add(self.some_pod(f"first{each}", small=True))
            self.world.advance(dice.choice([0, 3]))

    def all(self, kind="Pod"):
        return [each for key, each in self.world.objects.items() if key[0] == kind]

    def on(self, name):
        return [each for each in self.all() if each["spec"].get("nodeName") == name]

    def some_class(self, name):
        seconds = self.dice.choice([20, 60, 100, 200] + [0, -1] * (CLASSES[name] > 10))
        return priority_class(name, CLASSES[name], minimum=5000, seconds=seconds)

    def some_node(self, name):
        return node(name, cpu=self.dice.randint(3, 6), labels={ZONE: self.dice.choice("xy")})

    def some_pod(self, name, small):
        dice = self.dice

        def sometimes(make):
            key, app = dice.choice([HOSTNAME, ZONE]), {"app": dice.choice("ab")}
            return [make(key, app)] * (self.tangled and dice.random() < 0.15)

        size = 1 if small else dice.randint(1, 4)
        return pod(
            name,
            containers=[container(cpu=size, ports=PORT * (dice.random() < 0.15))],
            priority_class=dice.choice(list(CLASSES)[:2] if small else list(CLASSES)[1:]),
            labels={"app": dice.choice("abc")},
            metadata={"uid": f"{dice.random():.8f}"},
            affinity=affinity(far=sometimes(term)),
            topologySpreadConstraints=sometimes(spread),
        )

    def add_gang(self, name):
        like, size = self.some_pod(name, self.dice.random() < 0.5), self.dice.randint(2, 3)
        labels = like["metadata"]["labels"]
        members = [member(name, x, labels=labels) | {"spec": like["spec"]} for x in range(size)]
        self.world.add(pod_group(name, size), *members)

    def end(self, manifest):
        """A gang's job ends whole."""
        group, rank, lagging = group_of(manifest), self.order(manifest), self.world.lagging
        self.world.lagging = True
        for each in [x for x in self.all() if group_of(x) == group] if group else [manifest]:
            # It may have held room for a moment, with its status not yet written.
            self.moved[name_of(each)] = self.number, rank
            self.world.delete(name_of(each))
        self.world.lagging = lagging
        self.happened["spread"] = self.number
        self.world.run()

    def mishap(self):
        world, dice = self.world, self.dice
        name, bound = f"n{dice.randrange(4)}", [x for x in self.all() if "nodeName" in x["spec"]]
        cause = dice.choice(["node", "policy", "resized", "other_scheduler"])
        self.happened[cause] = self.number
        if cause == "node" and ("Node", name) in world.objects and dice.random() < 0.4:
            world.delete(name, "Node")
        elif cause == "node":
            world.upsert(self.some_node(name))
        elif cause == "policy":
            world.upsert(self.some_class(dice.choice(list(CLASSES))))
        elif cause == "resized" and bound:
            chosen = dice.choice(bound)
            chosen["spec"]["containers"][0]["resources"]["requests"]["cpu"] = str(cpu(chosen) + 1)
            world.upsert(chosen)
        elif cause == "other_scheduler":
            stranger = self.some_pod(f"s{self.number}", small=False)
            stranger["spec"] |= {"nodeName": name, "schedulerName": "default-scheduler"}
            world.upsert(stranger | {"status": {"startTime": "2030-01-01T00:00:00Z"}})
        world.run()

    def note_overstays(self):
        deadlines = filter(None, (each["metadata"].get("deletionTimestamp") for each in self.all()))
        if any(self.world.now + DELAY > moment(each) + 5 for each in deadlines):
            self.happened["stuck"] = self.number

    def wait(self, seconds):
        """Kubelets remove terminating pods, but for a few that get stuck."""
        for _ in range(seconds // 5):
            self.world.advance(5)
            self.note_overstays()
            for each in self.all():
                deadline = each["metadata"].get("deletionTimestamp")
                stuck = self.mishaps and hash(tuple(name_of(each).encode())) % 7 == 0
                if deadline and self.world.now >= moment(deadline) + (60 if stuck else -10):
                    self.happened["spread"] = self.number
                    self.world.delete(name_of(each))

    def arrive_or_end(self):
        world, dice, name = self.world, self.dice, f"p{self.number}-{self.dice.randrange(999)}"
        pending = [each for each in self.all() if "nodeName" not in each["spec"]]
        match dice.choices(range(4), [4, 3, self.gangs, 1 + len(pending)])[0]:
            case 0 | 1 as large:
                world.add(self.some_pod(name, small=not large))
            case 2:
                self.add_gang(name)
            case 3 if self.all():
                self.end(dice.choice(self.all()))

    def happen(self):
        world, dice = self.world, self.dice
        self.number += 1
        self.note_overstays()
        match dice.choices(range(5), [10, 4, 1.5, 0.5, 1.5 * self.mishaps])[0]:
            case 0:
                self.arrive_or_end()
            case 1:
                self.wait(dice.choice([5, 10, 30]))
            case 2:
                trouble = dice.choice(["paused", "lagging"])
                setattr(world, trouble, True)
                self.arrive_or_end()
                self.arrive_or_end()
                world.advance(DELAY)
                setattr(world, trouble, False)
                world.run()
            case 3:
                world.restart()
            case 4:
                self.mishap()

    def evictable_from(self, victim, priority):
        if victim["spec"]["priority"] >= priority:
            return math.inf
        if "deletionTimestamp" in victim["metadata"]:
            return -math.inf
        policy = self.world.objects["PriorityClass", victim["spec"]["priorityClassName"]]
        seconds = int(list(policy["metadata"]["annotations"].values())[1])
        if victim["spec"]["schedulerName"] != "tenure":
            began = moment(victim["status"]["startTime"])
        else:
            began = self.gang_starts.get(group_of(victim)) or moment(victim["status"]["startTime"])
        return began + seconds if seconds >= 0 else math.inf

    def order(self, manifest):
        group = group_of(manifest)
        return min(
            order(x) for x in self.all() if x is manifest or (group and group_of(x) == group)
        )

    def inspect(self, command):
        subject = self.world.objects.get(
            ("Pod", getattr(command, "pod", None) and command.pod.name)
        )
        if not subject:
            return
        if isinstance(command, Bind | SetStatus):
            self.moved[name_of(subject)] = self.number, self.order(subject)
        if isinstance(command, Bind) and (group := group_of(subject)):
            self.gang_starts.setdefault(group, self.world.now)
        if isinstance(command, DeleteVictim):
            self.seen["evicted"] += 1
            self.happened["spread"] = self.number
            allowed = self.evictable_from(subject, command.preemptor.priority)
            assert allowed <= self.world.now, f"{name_of(subject)} is protected"

    def check_the_slips(self):
        reports, self.heard = self.world.reports[self.heard :], len(self.world.reports)
        for slip in (each for each in reports if isinstance(each, Slipped)):
            self.seen[slip.cause] += 1
            group = slip.pod.group.removeprefix("default/")
            names = [
                x for x in self.promises if x == slip.pod.name or re.fullmatch(f"{group}-.", x)
            ]
            made = [self.promises.pop(each) for each in names]
            since = min((each[1] for each in made), default=self.number)
            own = min((each[2] for each in made), default=(math.inf,))
            if slip.cause == "earlier_pod":
                happened = any(at >= since and rank < own for at, rank in self.moved.values())
            else:
                happened = self.happened.get(slip.cause, -1) >= since
            assert happened, f"{slip.pod.name} slipped for {slip.cause}, which did not happen"

    def check_the_times(self):
        waiting = {name_of(x): x for x in self.all() if "nodeName" not in x["spec"]}
        self.seen["kept"] += sum(
            ("Pod", each) in self.world.objects for each in self.promises.keys() - waiting.keys()
        )
        self.promises = {name: each for name, each in self.promises.items() if name in waiting}
        for name, each in waiting.items():
            time, _ = promised(each) or (math.inf, None)
            old = self.promises.get(name)
            if old and not self.world.nominated(name):
                assert time <= old[0], f"{name} is put off, and no slip is counted"
            assert time > self.world.now, f"{name} is late"
            if time < (old[0] if old else math.inf):
                self.promises[name] = time, self.number, self.order(each)

    def check_the_room(self):
        for target in self.all("Node"):
            here = [x for x in self.all() if (promised(x) or [0, 0])[1] == name_of(target)]
            here.sort(key=self.order)
            for count, holder in enumerate(here, 1):
                time, priority = promised(holder)[0], holder["spec"]["priority"]
                there = here[:count] + [
                    x for x in self.on(name_of(target)) if self.evictable_from(x, priority) > time
                ]
                room = int(target["status"]["allocatable"]["cpu"])
                assert sum(map(cpu, there)) <= room, f"{name_of(holder)} has no room"
                assert not has_port(holder) or sum(map(has_port, there)) == 1, "a port is taken"
                self.seen["shared"] += count > 1

    def check_nobody_is_left_asleep(self):
        engine = self.world.engine
        for uid, entry in list(engine.queue.pods.items()):
            decision, name = engine.preview(uid), entry.pod.name
            assert isinstance(decision, Rejection), f"{name} could start"
            preempting = isinstance(entry.rejection, Preempt)
            # One that has chosen to wait looks for victims again only at its time.
            patient = isinstance(entry.rejection, Hold) and entry.rejection.blocker.saves_work
            assert preempting or patient or not isinstance(decision, Preempt), (
                f"{name} could preempt"
            )
            if isinstance(decision, Hold) and uid in decision.blocker.plan.nodes and not preempting:
                assert uid in engine.cluster.reservations, f"{name} could hold"
                start = engine.cluster.reservations[uid].start
                assert patient or start <= decision.blocker.until, f"{name} is slow"
            self.seen["kept out"] += isinstance(decision.diagnosis.kept_out_by, Reservation)

    def check_the_forecasts(self):
        engine = self.world.engine
        kept, rebuilt = engine.observers.get(Forecasts), Forecasts(Host(engine, "tenure"))
        kept.all(), rebuilt.all()
        assert list(map(kept.get, engine.cluster.reservations)) == list(
            map(rebuilt.get, engine.cluster.reservations)
        )

    def play(self, events):
        for _ in range(events):
            self.happen()
            self.check_the_slips()
            self.check_the_times()
            self.check_the_room()
            self.check_nobody_is_left_asleep()
            self.check_the_forecasts()
        return self.seen


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in range(8, 200, 8))]
)
def test_no_victim_goes_early_and_no_preemptor_starts_late_without_a_cause(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 8):
        print("seed", seed)
        seen += Promising(seed).play(50)
    assert min(seen[each] for each in ("evicted", "kept", "kept out", "earlier_pod")) > 0
