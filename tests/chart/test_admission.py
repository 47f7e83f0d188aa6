"""The admission policy and the scheduler judge a PriorityClass alike."""

import json

import pytest

from scheduler.objects.priority_class import FORMER_PREFIX, PREFIX, PRIORITY_CLASSES
from tests.builders import priority_class
from tests.rig import ApiError, eventually

MINIMUM, SECONDS = "minimum-preemptable-priority", "toleration-seconds"
SMALL = ["0", "-0", "+7", "-1", "007", "2147483647", "-2147483648", "0" * 98 + "1"]
LARGE = ["2147483648", "-2147483649", "+09223372036854775807", "-9223372036854775808"]
NO_NUMBER = ["", "-", "+-1", " 1", "1\n", "1_0", "1.0", "1e3", "0x1", "10m", "\u0665"]
TOO_LARGE = ["9223372036854775808", "-9223372036854775809", "1" + "0" * 19, "0" * 99 + "1"]
SOUND = [
    {},
    {"example.com/owner": "me"},
    {PREFIX + SECONDS: "1", FORMER_PREFIX + SECONDS: "never read"},
    *({prefix + MINIMUM: text} for prefix in (PREFIX, FORMER_PREFIX) for text in SMALL),
    *({prefix + SECONDS: text} for prefix in (PREFIX, FORMER_PREFIX) for text in SMALL + LARGE),
]
FAULTY = [
    {SECONDS: "1"},
    {PREFIX + "toleration-second": "1"},
    {FORMER_PREFIX + "minimum-preemptible-priority": "1"},
    {"preemption-toleration.scheduling.k8s.io/" + MINIMUM: "1"},
    {PREFIX + SECONDS: "bad", FORMER_PREFIX + SECONDS: "1"},
    {PREFIX + SECONDS: "1", FORMER_PREFIX + MINIMUM: "bad"},
    *({prefix + MINIMUM: text} for prefix in (PREFIX, FORMER_PREFIX) for text in LARGE),
    *(
        {prefix + name: text}
        for prefix in (PREFIX, FORMER_PREFIX)
        for name in (MINIMUM, SECONDS)
        for text in NO_NUMBER + TOO_LARGE
    ),
]


def tenure_objects_to(annotations):
    raw = json.dumps(priority_class("c", 10, annotations=annotations)).encode()
    problems = PRIORITY_CLASSES.decode(raw).value.problems
    return any(problem.startswith("annotation ") for problem in problems)


def test_the_policy_refuses_the_annotations_that_tenure_cannot_read(api, install):
    def refusal(annotations):
        manifest = priority_class("c", 10, annotations=annotations)
        try:
            api.request("POST", api.path("PriorityClass"), manifest, dryRun="All")
        except ApiError as error:
            # Anything else is an expression that failed to run.
            return str(error).partition("denied request: annotation ")[2] or pytest.fail(str(error))

    api.create(priority_class("older", 10, seconds="1h"))
    install(priorityClassValidation={"enabled": True}, replicaCount=0)
    eventually(lambda: refusal({SECONDS: "1"}))

    assert [each for each in SOUND if refusal(each) or tenure_objects_to(each)] == []
    assert [each for each in FAULTY if not (refusal(each) and tenure_objects_to(each))] == []
    assert refusal({SECONDS: "1"}).startswith(f"toleration-seconds is unknown; use {PREFIX}")
    assert refusal({PREFIX + MINIMUM: "x"}).startswith(
        f"{PREFIX}{MINIMUM} must be a decimal 32-bit integer"
    )

    api.patch("PriorityClass", "older", {"metadata": {"labels": {"still": "possible"}}})
    with pytest.raises(ApiError, match="must be a decimal 64-bit integer"):
        api.patch("PriorityClass", "older", {"metadata": {"annotations": {PREFIX + SECONDS: "2h"}}})
