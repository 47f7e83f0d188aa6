"""The admission policy and the scheduler judge a PriorityClass alike."""

import pytest
import yaml

from scheduler.objects.priority_class import MINIMUM, PREFIX, SECONDS
from tests.builders import priority_class
from tests.objects.spellings import FAULTY, SOUND, WHOLE
from tests.rig import ApiError, eventually
from tests.rig.chart import CHART, helm


@pytest.fixture
def refusal(api):
    def attempt(annotations, value=10):
        manifest = priority_class("c", value, annotations=annotations)
        try:
            api.request("POST", api.path("PriorityClass"), manifest, dryRun="All")
        except ApiError as error:
            message = str(error).partition("denied request: ")[2].partition('"')[0]
            # Anything else is an expression that failed to run.
            if not message.startswith(("annotation ", "set the annotation ")):
                raise
            return message

    return attempt


def test_by_default_it_refuses_exactly_the_classes_that_tenure_finds_faulty(install, refusal):
    install(replicaCount=0)
    eventually(lambda: refusal({SECONDS: "1"}))

    assert [annotations for annotations, _ in SOUND if refusal(annotations)] == []
    assert [annotations for annotations, _ in FAULTY if not refusal(annotations)] == []
    assert [bool(refusal(WHOLE, value)) for value in (-5, 0, 48, 49)] == [False] * 3 + [True]
    assert refusal({SECONDS: "1"}) == (
        "annotation toleration-seconds is unknown: remove it, or rename it to "
        f"{PREFIX}{MINIMUM} or {PREFIX}{SECONDS}"
    )
    assert refusal({PREFIX + SECONDS: "60"}) == (
        f"set the annotation {PREFIX}{MINIMUM} to the lowest priority that may preempt at once, "
        "a 32-bit integer above 11; or remove the toleration policy"
    )
    assert refusal({PREFIX + MINIMUM: "50"}) == (
        f"set the annotation {PREFIX}{SECONDS} to whole seconds above 0 such as 600, a duration "
        "such as 1h30m, or -1 for ever; or remove the toleration policy"
    )
    for path in (CHART.parents[1] / "examples").rglob("*.yaml"):
        for each in yaml.safe_load_all(path.read_text()):
            if each["kind"] == "PriorityClass":
                assert not refusal(each["metadata"].get("annotations"), each["value"]), path


def test_under_two_releases_an_older_class_is_checked_only_when_its_policy_changes(
    api, control_plane, install, refusal
):
    def edit(name, **metadata):
        api.patch("PriorityClass", name, {"metadata": metadata})

    for name in ("mended", "stripped", "deleted"):
        api.create(priority_class(name, 10, seconds="soon", annotations={MINIMUM: "50"}))
    install("one", replicaCount=0)
    install("two", replicaCount=0, schedulerName="second")
    eventually(lambda: refusal({SECONDS: "1"}))

    edit("deleted", labels={"a": "b"}, annotations={"c": "d"}, finalizers=["example.com/keep"])
    api.delete("PriorityClass", "deleted")
    edit("deleted", finalizers=None)
    assert api.get("PriorityClass", "deleted") is None
    edit("stripped", annotations=None)
    edit("mended", annotations=WHOLE | {MINIMUM: None})

    helm("uninstall", "one", "--namespace=tenure", plane=control_plane)
    assert len(api.list("ValidatingAdmissionPolicyBinding")) == 1
    for seconds in ("later", None):
        with pytest.raises(ApiError, match=f"set the annotation {PREFIX}{SECONDS}"):
            edit("mended", annotations={PREFIX + SECONDS: seconds})
