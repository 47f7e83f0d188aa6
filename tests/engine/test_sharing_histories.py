"""Random histories beside a scheduler whose pods come, bind, go, are nominated or stay stuck."""

import random

import pytest

from scheduler.framework.commands import Bind
from scheduler.framework.reports import Fault
from scheduler.plugins.give_way.other_schedulers import OtherSchedulers
from tests.builders import claims, device_class, gang, node, pod, resource_claim, resource_slice
from tests.world import World, with_args

NODES = ("n0", "n1", "n2")


def cpus(pod):
    return pod.requests.amounts["cpu"] / 1000


@pytest.mark.parametrize("seed", range(3))
def test_every_pod_that_fits_is_bound_once_the_waits_have_run_out(seed):
    world = World(with_args("GiveWay", waitSeconds=1))
    dice, engine = random.Random(seed), world.engine
    world.add(device_class(), *(node(name, cpu=6) for name in NODES))
    world.add(*(resource_slice(name, 8, node=name) for name in NODES))
    for turn in range(25):
        name, move = f"p{turn}", dice.choice(["ours", "gang", "theirs", "theirs", "bind", "go"])
        fields = {"cpu": dice.randint(1, 3)}
        table = engine.observers.get(OtherSchedulers).pods.table
        rivals = [table.get(uid).pod for uid in list(table.keys())]
        if move in ("ours", "theirs") and dice.random() < 0.3:
            world.add(resource_claim(name))
            fields["resourceClaims"] = claims(name)
        if move == "ours":
            world.add(pod(name, **fields))
        elif move == "gang":
            world.add(*gang(name, 2, **fields))
        elif move == "theirs":
            status = {"nominatedNodeName": dice.choice(NODES)} if dice.random() < 0.2 else {}
            other = pod(name, scheduler="default-scheduler", priority=-1, **fields)
            world.add(other | {"status": status})
        elif move == "bind" and rivals:
            world.apply(Bind(dice.choice(rivals), "elsewhere"))
        elif everyone := [key for kind, key in world.objects if kind == "Pod"]:
            world.delete(dice.choice(everyone))
        world.advance(dice.choice([0, 0, 0.1]))
    # The other scheduler has stopped, which costs no more than two waits.
    world.advance(2.5)

    assert not [each for each in world.reports if isinstance(each, Fault)]
    free = [6 - sum(map(cpus, engine.cluster.pods_on(name))) for name in NODES]
    assert min(free) >= 0
    for entry in engine.queue.pods.values():
        assert entry.rejection
        assert entry.pod.group or cpus(entry.pod) > max(free)
