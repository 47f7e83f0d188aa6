"""A PriorityClass's promise of run time, and what those who wait for it are told."""

import time
from datetime import UTC, datetime

import pytest

from tests.builders import TOLERATION, node, pod, priority_class
from tests.rig import eventually, never

PROTECTED = (
    "0/1 nodes are available: 1 Insufficient cpu. "
    "Pod default/training on node n1 is protected by PriorityClass batch"
)


@pytest.fixture(autouse=True)
def cluster(api):
    """Made before tenure starts: nothing orders a class's watch against that of its pods."""
    api.create(node("n1", cpu=1), priority_class("urgent", 100), priority_class("critical", 1000))
    api.create(priority_class("batch", 10, minimum=1000, seconds=-1))


def train(api):
    api.create(pod("training", cpu=1, priority_class="batch"))
    eventually(lambda: api.node_of("training"), 60)


def edit_policy(api, **policy):
    metadata = priority_class("batch", 10, **policy)["metadata"]
    api.patch("PriorityClass", "batch", {"metadata": metadata})


def seconds_of(timestamp):
    return int(datetime.fromisoformat(timestamp).timestamp())


def until(moment):
    end = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return f"{PROTECTED} until {end}. It starts by {end} on n1, plus its victims' grace period."


def test_the_preemptor_is_told_until_when_and_wakes_by_itself_no_sooner(api, tenure, see):
    edit_policy(api, seconds=3600)
    tenure()
    train(api)
    scheduled_at = seconds_of(api.condition("training", "PodScheduled")["lastTransitionTime"])
    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    see.waits("urgent", until(scheduled_at + 3600))
    assert see.nomination("urgent") is None

    end = int(time.time()) + 4
    edit_policy(api, seconds=end - scheduled_at)
    never(lambda: see.evicted() and time.time() < end, end - time.time())
    see.evicts("training")

    assert seconds_of(api.get("Pod", "training")["metadata"]["deletionTimestamp"]) - 30 >= end
    api.delete("Pod", "training", grace=0)
    assert see.node_of("urgent") == "n1"


def test_the_toleration_counts_from_a_binding_made_before_tenure_started(api, tenure, see):
    edit_policy(api, seconds=100 * 365 * 86400)
    api.create(pod("training", cpu=1, node="n1", priority_class="batch"))
    since = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2001-01-01T00:00:00Z"}
    api.patch("Pod", "training", {"status": {"conditions": [since]}}, subresource="status")
    tenure()

    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    see.waits("urgent", until(seconds_of("2100-12-08T00:00:00Z")))


@pytest.mark.parametrize(
    "change",
    [
        lambda api: edit_policy(api, seconds=0),
        lambda api: edit_policy(api, minimum=100),
        lambda api: api.delete("PriorityClass", "batch"),
        lambda api: api.create(pod("critical", cpu=1, priority_class="critical")),
    ],
    ids=["fewer seconds", "a lower minimum", "a deleted class", "a preemptor at the minimum"],
)
def test_protection_for_ever_ends_with(api, tenure, see, change):
    tenure()
    train(api)
    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    see.waits("urgent", f"{PROTECTED} for as long as it runs.")

    change(api)

    see.evicts("training")


def test_an_unreadable_policy_protects_and_is_reported_until_it_is_mended(api, tenure, see):
    scheduler = tenure()
    train(api)
    edit_policy(api, seconds="ten")

    warning = see.event("batch", "InvalidTolerationPolicy")
    assert (warning["type"], warning["regarding"]["kind"]) == ("Warning", "PriorityClass")
    assert warning["note"] == (
        f"annotation '{TOLERATION}toleration-seconds' is 'ten': set it to whole seconds such as "
        "'600', or a duration such as '1h30m'; until then, only system-critical pods may preempt "
        "the pods of this class"
    )
    assert scheduler.metric("tenure_invalid_toleration_policies") == 1
    api.create(pod("critical", cpu=1, priority_class="critical"))
    eventually(lambda: api.condition("critical", "PodScheduled"))
    assert not see.evicted()

    edit_policy(api, seconds="10m")
    see.evicts("training")
    assert scheduler.metric("tenure_invalid_toleration_policies") == 0


def test_a_system_critical_pod_preempts_under_an_unreadable_policy(api, tenure, see):
    edit_policy(api, minimum="high")
    tenure()
    train(api)

    api.create(pod("agent", cpu=1, priority_class="system-cluster-critical"))

    see.evicts("training")


def test_default_preemption_ignores_a_policy_and_warns_of_it(api, tenure, see):
    tenure(
        {"profiles": [{"plugins": {"postFilter": {"enabled": [{"name": "DefaultPreemption"}]}}}]}
    )
    train(api)

    warning = see.event("batch", "TolerationIgnored")
    assert (warning["type"], warning["note"]) == (
        "Warning",
        "This class has a toleration policy, which a profile with DefaultPreemption ignores; "
        "enable PreemptionToleration instead",
    )
    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    see.evicts("training")
