"""Whatever happens in a fork that is reverted, the simulation goes on as if it had never forked."""

from contextlib import suppress
from itertools import count
from random import Random

import pytest

from scheduler import Simulation
from scheduler.framework.filtering import Filtering
from tests.builders import (
    HOSTNAME,
    affinity,
    disruption_budget,
    gang,
    node,
    pod,
    priority_class,
    term,
)
from tests.simulation.commands import NOON

CLASSES = [
    priority_class("low", 1),
    priority_class("kept", 2, minimum=1000, seconds=60),
    priority_class("high", 100),
]
A = {"app": "a"}
APART = affinity(far=[term(HOSTNAME, A)])
NODES = [f"n{i}" for i in range(5)]


def operation(dice, names):
    """A function of a simulation. Names repeat, so that a fork's objects come again after it."""
    name, where = f"p{next(names)}", dice.choice(NODES)
    fields = {
        "cpu": dice.choice([1, 1, 2, 3]),
        "priority_class": dice.choice(["low", "low", "kept", "high"]),
        "labels": {"app": dice.choice("ab")},
    }
    if dice.random() < 0.15:
        fields["affinity"] = dice.choice([APART, affinity(near=[term(HOSTNAME, A, weight=9)])])
    size, seconds = dice.randint(2, 3), dice.choice([0, 1, 30, 61])
    objects = dice.choices(
        [
            [pod(name, **fields)],
            [node(where, cpu=dice.choice([2, 4, 6]))],
            gang(name, size, **fields),
            gang(name, 66, cpu="30m", priority_class=fields["priority_class"]),
            [disruption_budget("budget", A, minAvailable=size)],
        ],
        [12, 4, 4, 0.5, 1],
    )[0]

    def remove_pod(simulation):
        for each in simulation.pods_on(where)[:1]:
            simulation.remove_pod(each.name)

    return dice.choices(
        [
            lambda simulation: simulation.schedule(*objects),
            lambda simulation: simulation.add(*objects),
            lambda simulation: simulation.advance(seconds),
            lambda simulation: simulation.remove_node(where),
            remove_pod,
        ],
        [8, 4, 3, 1, 2],
    )[0]


def apply(step, simulation):
    result = None
    with suppress(KeyError):
        result = step(simulation)
    simulation._world.engine.validate()
    return result


def wander(simulation, dice, names):
    simulation.fork()
    depth = 1
    for _ in range(8):
        if dice.random() < 0.2:
            simulation.fork()
            depth += 1
        apply(operation(dice, names), simulation)
        if depth > 1 and dice.random() < 0.3:
            dice.choice([simulation.commit, simulation.revert])()
            depth -= 1
    for _ in range(depth):
        simulation.revert()


def started():
    return Simulation([*CLASSES, *map(node, NODES[:3])], now=NOON)


def state(simulation):
    core = simulation._world
    return (
        simulation.now,
        core.timers.deadline,
        simulation.warnings,
        simulation.check_all(pod("probe", cpu=1, labels=A)),
        {x.name: [each.name for each in simulation.pods_on(x.name)] for x in simulation.nodes()},
        {uid: (entry.state, entry.retry_at) for uid, entry in core.engine.queue.pods.items()},
    )


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.full) for n in range(8, 200))]
)
def test_a_reverted_fork_leaves_no_trace(seed):
    dice, names = Random(seed), count()
    plain, forked = started(), started()
    for number in range(40):
        if dice.random() < 0.3:
            wander(forked, dice, count(number))
        step = operation(dice, names)
        assert apply(step, forked) == apply(step, plain)
        assert state(forked) == state(plain)


def test_the_terms_of_a_pod_that_has_gone_bring_no_check():
    simulation = started()
    simulation.schedule(pod("gone", affinity=APART), pod("shunned", labels=A))
    simulation.remove_pod("gone")
    core = simulation._world

    checks = Filtering(core.profile, core.pod("default/shunned")).checks
    assert "InterPodAffinity" not in [plugin.name for plugin in checks]
