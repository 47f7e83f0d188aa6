"""Random histories with gangs: each starts whole, goes whole, and misses no chance."""

from collections import Counter

import pytest

from scheduler.framework.commands import Bind, DeleteVictim
from scheduler.framework.decision import Preempt, Rejection
from scheduler.framework.queued_pod import State
from tests.builders import pod_group
from tests.engine.test_broken_gangs import owned
from tests.engine.test_histories import CLASSES, History


class Ganged(History):
    def __init__(self, seed):
        super().__init__(seed, faults=False)
        self.sizes, self.specs = {}, {}

    def some_node(self, name, cpu):
        return super().some_node(name, cpu + 2)

    def add_gang(self, name):
        dice = self.dice
        minimum = self.sizes[f"default/{name}"] = dice.randint(2, 3)
        alike = self.some_pod("")["spec"] | {"priorityClassName": dice.choice(list(CLASSES))}
        self.world.add(pod_group(name, minimum))
        for number in range(minimum + dice.randint(0, 1)):
            self.world.add(owned(name, number) | {"spec": alike})
        self.specs[name] = alike

    def living(self):
        return Counter(
            f"default/{group}"
            for each in self.all("Pod")
            if (group := each["metadata"]["labels"].get("scheduling.x-k8s.io/pod-group"))
            and "nodeName" in each["spec"]
            and "deletionTimestamp" not in each["metadata"]
        )

    def evictable(self, victim, priority):
        # A gang's toleration counts from its own start, which the plain model does not know.
        ganged = "scheduling.x-k8s.io/pod-group" in victim["metadata"]["labels"]
        return (
            victim["spec"]["priority"] < priority if ganged else super().evictable(victim, priority)
        )

    def act(self, number):
        self.happen(number) if number % 6 else self.add_gang(f"g{number}")

    def step(self, number):
        before, seen = self.living(), len(self.world.commands)
        self.act(number)
        after, commands = self.living(), self.world.commands[seen:]
        bound = {each.pod.group for each in commands if isinstance(each, Bind)} - {""}
        hit = {each.pod.group for each in commands if isinstance(each, DeleteVictim)} - {""}
        for key in hit | bound:
            assert after[key] == 0 or after[key] >= self.sizes[key], f"{key} runs in part"
        self.seen.update(started=len(bound - before.keys()), hit=len(hit))
        self.seen["mended"] += sum(0 < before[key] < self.sizes[key] for key in bound)

    def check_nobody_is_left_asleep(self):
        engine = self.world.engine
        for key, members in engine.cluster.groups.members.items():
            entries = [engine.queue.pods[uid] for uid in members if uid in engine.queue.pods]
            gang = engine.cluster.groups.gang(key)
            assert all(each.state is State.UNSCHEDULABLE for each in entries)
            if 0 < gang.lacking <= len(entries):
                decision = engine.preview(entries[0].pod.uid)
                assert isinstance(decision, Rejection), f"{key} is asleep"
                if isinstance(decision, Preempt):
                    assert isinstance(entries[0].rejection, Preempt), f"{key} could preempt"


class Replaced(Ganged):
    """Members are lost, and controllers make new ones."""

    def inspect(self, command):
        if isinstance(command, DeleteVictim) and command.preemptor.group == command.pod.group != "":
            self.seen["restarted"] += 1
            return None
        return super().inspect(command)

    def act(self, number):
        world, every = self.world, [each["metadata"] for each in self.all("Pod")]
        members = {x["name"]: x["name"].partition("-")[0] for x in every if "ownerReferences" in x}
        counts = Counter(members.values())
        short = [x for x in self.specs if counts[x] < self.sizes[f"default/{x}"]]
        if short and number % 2:
            name = self.dice.choice(short)
            world.add(owned(name, number + 10) | {"spec": self.specs[name]})
        elif number % 10 == 4 and (bound := list(filter(world.node_of, members))):
            world.delete(self.dice.choice(bound))
        elif number % 20 == 8:
            world.advance(610)
        else:
            super().act(number)


@pytest.mark.parametrize("kind", [Ganged, Replaced])
@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in (10, 20))]
)
def test_gangs_start_whole_go_whole_and_do_not_sleep(first_seed, kind):
    seen = Counter()
    for seed in range(first_seed, first_seed + 10):
        print("seed", seed)
        history = kind(seed)
        for number in range(70):
            history.step(number)
            history.check_nobody_is_left_asleep()
        seen += history.seen
    assert min(seen["started"], seen["hit"]) >= 3
    assert min(seen["mended"], seen["restarted"]) >= 2 * (kind is Replaced)
