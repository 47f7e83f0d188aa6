"""`topology`: what deciding about a gang with a required level costs beside plain pods, offline.

As a program it measures once.
"""

import json
import time
from contextlib import nullcontext
from dataclasses import dataclass

from scheduler.framework.decision import Start
from tests.bench.library import afresh
from tests.builders import gang, node, pod
from tests.world import World, with_args

NODES, RACK, BLOCK, MEMBERS = 5000, 50, 1000, 512


@dataclass(frozen=True)
class Figures:
    gang_over_pods: float
    misfit_in_pods: float


def contenders(scale, report):
    return nullcontext({"tenure": lambda report: Figures(*afresh(__name__))})


def _deciding(world, manifests, *, fits):
    """The CPU seconds of the cycle that the last of them has."""
    for each in manifests:
        world.create(each)
    for change in world.take_unseen():
        world.engine.observe(*change)
    uid = world.objects["Pod", manifests[-1]["metadata"]["name"]]["metadata"]["uid"]
    begun = time.process_time()
    decision = world.engine.preview(uid)
    took = time.process_time() - begun
    assert isinstance(decision, Start) == fits
    world.run()
    return took


def _gang(name, level, gpus):
    return gang(name, MEMBERS, gpu=gpus, cpu=8, annotations={"tenure/topology-required": level})


def measure():
    world = World(with_args("Coscheduling", levels=["block", "rack"]), checked=False)
    for n in range(NODES):
        labels = {"block": str(n // BLOCK), "rack": str(n // RACK)}
        world.create(node(f"n{n}", cpu=64, gpu=8, labels=labels))
    world.add(*(pod(f"s{n}", gpu=1 + n % 8, cpu=8, node=f"n{n}") for n in range(0, NODES, 3)))
    plain = sum(_deciding(world, [pod(f"p{n}", gpu=4, cpu=8)], fits=True) for n in range(MEMBERS))
    fitting = _deciding(world, _gang("fitting", "block", 4), fits=True)
    # The next cycle, whosever it is, reads the nodes that the gang has changed.
    _deciding(world, [pod("next", gpu=4, cpu=8)], fits=True)
    misfit = _deciding(world, _gang("misfit", "rack", 4), fits=False)
    return fitting / plain, misfit / plain * MEMBERS


if __name__ == "__main__":
    print(json.dumps(measure()))
