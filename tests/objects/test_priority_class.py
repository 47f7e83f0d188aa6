import json

import pytest

from scheduler.objects.priority_class import (
    FORMER_PREFIX,
    MINIMUM,
    PREFIX,
    PRIORITY_CLASSES,
    SECONDS,
)
from tests.builders import priority_class
from tests.objects.spellings import FAULTY, SOUND, UNREADABLE

MEANWHILE = "; until then, only system-critical pods may preempt the pods of this class"


def read(**fields):
    return PRIORITY_CLASSES.decode(json.dumps(priority_class("c", 10, **fields)).encode()).value


def test_what_has_one_plain_meaning_is_read_without_complaint():
    for annotations, policy in SOUND:
        found = read(annotations=annotations)
        assert (found.policy, found.problems) == (policy, ()), annotations


def test_a_faulty_policy_is_a_problem_and_protects_if_it_cannot_be_read():
    for annotations, policy in FAULTY:
        found = read(annotations=annotations)
        assert (found.policy, bool(found.problems)) == (policy, True), annotations


@pytest.mark.parametrize("prefix", [PREFIX, FORMER_PREFIX])
@pytest.mark.parametrize("name", [MINIMUM, SECONDS])
def test_no_slip_of_one_character_in_a_key_goes_unnoticed(prefix, name):
    key = prefix + name
    slips = {
        key[:i] + typed + key[i + replaced :]
        for i in range(len(key))
        for typed, replaced in (("", 1), ("q", 1), ("q", 0), (key[i : i + 2][::-1], 2))
    }
    assert [x for x in slips - {key} if read(annotations={x: "60"}).policy != UNREADABLE] == []


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        (
            {"seconds": 60},
            f"the policy protects against nobody: set '{PREFIX}{MINIMUM}' above the priority of "
            "the pods that should wait, or remove the policy",
        ),
        (
            {"minimum": 50},
            f"the policy protects for 0 seconds: set '{PREFIX}{SECONDS}' to how long pods should "
            "be safe, or remove the policy",
        ),
        (
            {"minimum": "10.000", "seconds": 60},
            f"annotation '{PREFIX}{MINIMUM}' is '10.000': set it to a 32-bit integer such as "
            f"'10000'{MEANWHILE}",
        ),
        (
            {"annotations": {"tolerationSeconds": "5"}},
            "annotation 'tolerationSeconds' is unknown: remove it, or rename it to "
            f"'{PREFIX}{SECONDS}'{MEANWHILE}",
        ),
    ],
)
def test_a_problem_comes_with_its_mend(fields, problem):
    assert read(**fields).problems == (problem,)
