"""The soak's teams without its faults: a promised start is kept, or slips for a named cause."""

import math
import random
from collections import Counter, defaultdict
from datetime import datetime

import pytest

from scheduler.plugins.holds.slips import Slipped
from tests.faults import teams
from tests.rig.kubelets import RUN_SECONDS
from tests.world import World

# In seconds, for a victim to go.
GRACE = 1


def run_time(pod):
    declared = pod["spec"].get("activeDeadlineSeconds", math.inf)
    return min(declared, float(pod["metadata"]["annotations"].get(RUN_SECONDS, math.inf)))


def play(seed, turns=300):
    """Returns the slips' causes, how many promises were made, and those silently broken."""
    dice, world = random.Random(seed), World(checked=False)
    world.kubelets = True
    world.add(*teams.cluster())
    waiting, running, promised, broken = {}, {}, defaultdict(set), []
    for turn in range(turns):
        team, pausing = teams.whose_turn(turn)
        ahead = [x for x in waiting.values() if x[0]["metadata"]["namespace"] == team]
        if len(ahead) < teams.MOST_WAITING and not pausing:
            waiting[f"job{turn}"] = pods = teams.random_job(dice, f"job{turn}", team, False)
            world.add(*pods)
        for name in [name for name, end in running.items() if end <= world.now]:
            del running[name]
            if ("Pod", name) in world.objects:
                world.delete(name)
        world.advance(0.5)
        for job, pods in list(waiting.items()):
            names = [pod["metadata"]["name"] for pod in pods]
            if start := (world.hold(names[0]) or {}).get("startsBy"):
                promised[job].add(datetime.fromisoformat(start).timestamp())
            if world.node_of(names[0]):
                running |= dict.fromkeys(names, world.now + run_time(waiting.pop(job)[0]))
                slips = [x for x in world.reports if isinstance(x, Slipped) and x.pod.name in names]
                # A time may have been moved forward before it slipped.
                excused = min((x.promised for x in slips), default=math.inf)
                broken += [job for x in promised[job] if x < min(excused, world.now - GRACE - 1)]
    causes = Counter(x.cause for x in world.reports if isinstance(x, Slipped))
    return causes, sum(map(bool, promised.values())), broken


@pytest.mark.parametrize(
    "seed", [3, *(pytest.param(x, marks=pytest.mark.full) for x in range(4, 14))]
)
def test_only_a_guarantee_delays_a_promised_start(seed):
    causes, promises, broken = play(seed)
    assert (causes.keys() - {"quota", "earlier_pod"}, broken) == (set(), [])
    assert promises > 10
