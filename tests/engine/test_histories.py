"""Random histories, judged by a plain model that reads only the manifests."""

import math
import random
import re
from collections import Counter
from datetime import datetime

import pytest

from scheduler.framework.commands import Bind, DeleteVictim, Result, WriteOutcome
from tests.builders import container, disruption_budget, node, pod, priority_class, taint
from tests.world import World

CLASSES = {"low": 0, "batch": 10, "urgent": 100, "top": 1000}
PORT = [{"containerPort": 80, "hostPort": 80}]


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def order(manifest):
    meta = manifest["metadata"]
    return -manifest["spec"]["priority"], meta["creationTimestamp"], meta["uid"]


def promised(manifest):
    """The time and the node in its status."""
    told = re.search(r"It starts by (\S+) on (\w+),", str(manifest.get("status")))
    return told and (moment(told[1]), told[2])


class History:
    def __init__(self, seed, faults):
        self.dice, self.faults = random.Random(seed), faults
        self.world = World()
        self.world.victims_linger = True
        self.world.interfere = self.inspect
        self.seen = Counter()
        self.world.add(disruption_budget("budget", {"app": "a"}, allowed=1))
        self.world.add(*(self.some_class(name) for name in CLASSES))

    def all(self, kind):
        return [each for key, each in self.world.objects.items() if key[0] == kind]

    def some_class(self, name):
        minimum, seconds = self.dice.choice([50, 500]), self.dice.choice([0, 20, 60, -1])
        return priority_class(name, CLASSES[name], minimum=minimum, seconds=seconds)

    def some_node(self, name, cpu):
        return node(
            name,
            cpu=cpu,
            pods=4,
            labels={"pool": self.dice.choice("xy")},
            taints=[taint("t")] * (self.dice.random() < 0.2),
            unschedulable=self.dice.random() < 0.1,
        )

    def some_pod(self, name):
        chance = self.dice.random
        return pod(
            name,
            containers=[container(cpu=self.dice.randint(1, 3), ports=PORT * (chance() < 0.2))],
            priority_class=self.dice.choice(list(CLASSES)),
            labels={"app": self.dice.choice("ab")},
            nodeSelector={"pool": "x"} if chance() < 0.2 else {},
            tolerations=[{"key": "t", "operator": "Exists"}] * (chance() < 0.3),
            preemptionPolicy="Never" if chance() < 0.1 else "PreemptLowerPriority",
        )

    def happen(self, number):
        world, dice = self.world, self.dice
        pods = [each["metadata"]["name"] for each in self.all("Pod")]
        dying = [
            name for name in pods if "deletionTimestamp" in world.objects["Pod", name]["metadata"]
        ]
        index = dice.randrange(4)
        name = f"n{index}"
        match dice.choices(range(8), [8, 2, 3, 3, 0.5, 1, 3, 0.3])[0]:
            case 0:
                world.add(self.some_pod(f"p{number}"))
            case 1 if pods:
                dice.choice([world.delete, world.terminate])(dice.choice(pods))
            case 2 if dying:
                world.delete(dice.choice(dying))
            case 3:
                put = world.change if ("Node", name) in world.objects else world.add
                put(self.some_node(name, cpu=2 + index))
            case 4 if ("Node", name) in world.objects:
                world.delete(name, "Node")
            case 5:
                world.change(self.some_class(dice.choice(list(CLASSES))))
            case 6:
                world.advance(dice.choice([1, 7, 25]))
            case 7:
                world.restart()

    def inspect(self, command):
        if self.faults and self.dice.random() < 0.15:
            outcome = self.dice.choice(
                [WriteOutcome.UNKNOWN, WriteOutcome.DEFERRED, WriteOutcome.REFUSED]
            )
            if outcome is not WriteOutcome.UNKNOWN or self.dice.random() < 0.5:
                return Result(outcome)
            self.world.apply(command)
            return Result(outcome)
        if not isinstance(command, Bind | DeleteVictim):
            return None
        subject = self.world.objects["Pod", command.pod.name]
        if isinstance(command, Bind):
            self.seen["bound"] += 1
            target = self.world.objects["Node", command.node_name]
            assert self.fits(subject, target, self.on(target)), "a node is overcommitted"
        else:
            self.seen["evicted"] += 1
            assert self.evictable(subject, command.preemptor.priority), "a victim is protected"
        return None

    def on(self, target):
        name = target["metadata"]["name"]
        return [each for each in self.all("Pod") if each["spec"].get("nodeName") == name]

    def fits(self, subject, target, others):
        containers = [each["spec"]["containers"][0] for each in (subject, *others)]
        return (
            sum(int(each["resources"]["requests"]["cpu"]) for each in containers)
            <= int(target["status"]["allocatable"]["cpu"])
            and len(containers) <= 4
            and not (containers[0]["ports"] and any(each["ports"] for each in containers[1:]))
            and subject["spec"]["nodeSelector"].items() <= target["metadata"]["labels"].items()
            and (subject["spec"]["tolerations"] or not target["spec"]["taints"])
            and not target["spec"]["unschedulable"]
        )

    def evictable(self, victim, priority):
        if victim["spec"]["priority"] >= priority:
            return False
        if deadline := victim["metadata"].get("deletionTimestamp"):
            return self.world.now < moment(deadline) + 30
        policy = self.world.objects["PriorityClass", victim["spec"]["priorityClassName"]]
        minimum, seconds = map(int, policy["metadata"]["annotations"].values())
        bound = "nodeName" in victim["spec"]
        began = moment(victim["status"]["startTime"]) if bound else self.world.now
        ends = began + (seconds if seconds >= 0 else math.inf)
        return priority >= minimum or ends <= self.world.now

    def check_nobody_is_left_asleep(self):
        waiting = [
            each
            for each in self.all("Pod")
            if "nodeName" not in each["spec"] and "deletionTimestamp" not in each["metadata"]
        ]
        for subject in waiting:
            priority = subject["spec"]["priority"]
            nominated = self.world.nominated(subject["metadata"]["name"])
            hopes = []
            for target in self.all("Node"):
                ahead = [
                    each
                    for each in waiting
                    if each is not subject
                    and each["spec"]["priority"] >= priority
                    and self.world.nominated(each["metadata"]["name"]) == target["metadata"]["name"]
                ]
                holders = [
                    each
                    for each in waiting
                    if order(each) < order(subject)
                    and (promised(each) or [0, 0])[1] == target["metadata"]["name"]
                ]
                if holders:
                    # The histories of holds judge who may use a held node.
                    hopes += [nominated] * (nominated == target["metadata"]["name"])
                    continue
                assert not self.fits(subject, target, self.on(target) + ahead), "a pod is asleep"
                staying = [each for each in self.on(target) if not self.evictable(each, priority)]
                if self.fits(subject, target, staying + ahead):
                    hopes.append(target["metadata"]["name"])
            in_vain = (
                subject["metadata"].get("annotations", {}).get("tenure/preemptions-in-vain", 0)
            )
            if subject["spec"]["preemptionPolicy"] != "Never" and int(in_vain) < 2:
                assert nominated in (hopes or [None]), "a preemptor is asleep"
                self.seen["waiting"] += 1

    def check_against_a_rebuilt_engine(self):
        def verdicts(engine):
            return {uid: engine.preview(uid).diagnosis.summary for uid in engine.queue.pods}

        old = self.world.engine
        self.world.restart()
        new = self.world.engine
        assert verdicts(old) == verdicts(new)
        for table in ("pods", "nominees"):
            assert {each.uid: each.node_name for each in getattr(old.cluster, table)} == {
                each.uid: each.node_name for each in getattr(new.cluster, table)
            }


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in (15, 30, 45))]
)
@pytest.mark.parametrize("faults", [False, True], ids=["calm", "with faults"])
def test_no_overcommitment_no_protected_victim_and_no_pod_left_asleep(first_seed, faults):
    seen = Counter()
    for seed in range(first_seed, first_seed + 15):
        print("seed", seed)
        history = History(seed, faults)
        for number in range(120):
            history.happen(number)
            if not faults:
                history.check_nobody_is_left_asleep()
        history.faults = False
        history.world.advance(200)
        if not faults:
            history.check_nobody_is_left_asleep()
            history.check_against_a_rebuilt_engine()
        history.world.restart()
        history.check_nobody_is_left_asleep()
        seen += history.seen
    assert min(seen[each] for each in ("bound", "evicted", "waiting")) > 30
