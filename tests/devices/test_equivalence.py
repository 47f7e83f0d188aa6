"""A replay comes out alike whether its GPUs are an extended resource or devices."""

from random import Random

import pytest

from scheduler import replay
from tests.bench.devices import as_devices
from tests.builders import batch, node, pod, priority_class


def workload(dice):
    yield priority_class("low", 1, minimum=100, seconds=300)
    yield priority_class("high", 10)
    yield from (node(f"n{n}", cpu=64, gpu=8) for n in range(3))
    for number in range(50):
        size, seconds = dice.choice([1, 1, 1, 1, 2]), dice.randint(60, 1800)
        notes = {"tenure/arrival": str(90 * number), "tenure/duration": str(seconds)}
        notes |= {"tenure/gang": f"j{number}", "tenure/gang-size": "2"} if size > 1 else {}
        fields = {"gpu": dice.choice([1, 1, 2, 4, 8]), **batch(dice.choice([None, 2 * seconds]))}
        fields |= {"priority_class": dice.choice(["low", "low", "high"]), "annotations": notes}
        yield from (pod(f"j{number}-{n}", cpu=1, **fields) for n in range(size))


@pytest.mark.parametrize("seed", range(3))
def test_every_pod_starts_and_is_evicted_at_the_same_time(seed):
    objects = list(workload(Random(seed)))
    plain, claimed = (
        [(x.pod, x.node, x.started, x.preemptor) for x in replay(*each).attempts]
        for each in (objects, as_devices(objects))
    )
    assert any(preemptor for *_, preemptor in plain)
    assert claimed == plain
