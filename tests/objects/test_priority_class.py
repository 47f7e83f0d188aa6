import json

import pytest

from scheduler.objects.priority_class import FORMER_PREFIX, PRIORITY_CLASSES, Policy
from tests.builders import TOLERATION, priority_class


def read(**fields):
    return PRIORITY_CLASSES.decode(json.dumps(priority_class("c", 10, **fields)).encode()).value


def test_the_former_prefix_is_read_and_the_current_one_wins_key_by_key():
    former = {
        FORMER_PREFIX + "toleration-seconds": "1",
        FORMER_PREFIX + "minimum-preemptable-priority": "+50",
    }
    found = read(seconds=60, annotations=former)
    assert (found.policy, found.problems) == (Policy(50, 60), ())


@pytest.mark.parametrize("minimum", ["1_000", " 50", "50\n", "5.0", "", "2147483648", "\u0665"])
def test_a_policy_that_does_not_parse_protects_nobody_and_says_why(minimum):
    found = read(minimum=minimum, seconds=60)
    assert found.policy is None
    assert [problem.split("' ", 1)[1] for problem in found.problems] == [
        f"must be a decimal 32-bit integer, not {minimum!r}, so the class protects no pod"
    ]


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"seconds": 60}, "protects against nobody"),
        ({"seconds": 60, "minimum": 11}, "protects against nobody"),
        ({"minimum": 50}, "protects for 0 seconds"),
        ({"annotations": {TOLERATION + "toleration-second": "5"}}, "/toleration-seconds'?"),
        ({"annotations": {"toleration-seconds": "5"}}, f"did you mean '{TOLERATION}"),
    ],
)
def test_a_useless_policy_draws_advice(fields, advice):
    (problem,) = read(**fields).problems
    assert advice in problem


def test_other_annotations_draw_none():
    found = read(annotations={"kubectl.kubernetes.io/last-applied-configuration": "{}"})
    assert (found.policy, found.problems) == (None, ())
