"""Whom tenure evicts, by which writes, and what the cluster's controllers make of it."""

import re

import pytest

from tests.builders import disruption_budget, node, pod, priority_class, taint
from tests.rig import SLOW_TO_STOP, eventually, never
from tests.rig.admission import refusing

NO_CPU = "0/1 nodes are available: 1 Insufficient cpu."


@pytest.fixture(autouse=True)
def classes(api):
    values = {"medium": 100, "high": 1000, "top": 10000}
    api.create(*(priority_class(name, value) for name, value in values.items()))


def test_it_nominates_then_marks_then_deletes_then_binds(api, proxy, tenure, see):
    api.create(node("n1", cpu=1))
    victim = api.create(pod("low", cpu=1, node="n1", priority_class="medium"))
    tenure(kubeconfig=proxy.kubeconfig)

    api.create(pod("urgent", cpu=1, priority_class="high"))
    see.evicts("low")
    see.waits("urgent", f"{NO_CPU} Waiting for default/low to terminate on node n1.")
    assert see.nomination("urgent") == "n1"
    mark = api.condition("low", "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert api.get("Pod", "low")["metadata"]["deletionGracePeriodSeconds"] == 30
    event = see.event("low", "Preempted")
    assert event["related"]["name"] == "urgent"
    assert re.fullmatch(
        r"Preempted by pod default/urgent \(priority 1000\) on node n1\. "
        r"This pod has priority 100 and ran for \d+s\.",
        event["note"],
    )

    api.delete("Pod", "low", grace=0)
    assert see.node_of("urgent") == "n1"
    writes = [each for each in proxy.requests if "/default/pods/" in each.path]
    sent = [(each.verb, each.path.partition("/pods/")[2]) for each in writes]
    assert sorted(sent[:2]) == [("DELETE", "low"), ("POST", "urgent/binding")]
    assert [each.dry_run for each in writes] == [True, True, False, False, False, False]
    assert sent[2:] == [
        ("PATCH", "urgent/status"),
        ("PATCH", "low/status"),
        ("DELETE", "low"),
        ("POST", "urgent/binding"),
    ]
    assert writes[4].body["preconditions"] == {"uid": victim["metadata"]["uid"]}


def test_neither_victim_nor_preemptor_is_told_the_name_of_the_other_tenants_pod(api, tenure, see):
    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}})
    api.create(node("n1", cpu=1), pod("secret", cpu=1, node="n1", namespace="other"))
    scheduler = tenure()
    api.create(pod("urgent", cpu=1, priority_class="high"))

    see.told("urgent", f"{NO_CPU} Waiting for a pod of another namespace to terminate on node n1.")
    (event,) = eventually(lambda: api.events("secret", "Preempted", "other"), 60)
    assert event["note"].startswith("Preempted by a pod of another namespace (priority 1000)")
    assert "urgent" not in str([event, api.get("Pod", "secret", "other")])
    assert "secret" not in str([see.event("urgent", "FailedScheduling"), api.list("Event")])
    assert "Waiting for other/secret to terminate" in scheduler.output


def test_a_victim_whose_deletion_is_denied_loses_its_mark(api, tenure, see):
    api.create(node("n1", cpu=1), pod("low", cpu=1, node="n1"))
    with refusing(api, "low", "DELETE", dry_runs=False):
        tenure()
        api.create(pod("urgent", cpu=1, priority_class="high"))
        eventually(
            lambda: (api.condition("low", "DisruptionTarget") or {}).get("status") == "False"
        )
        assert see.evicted() == []


@pytest.mark.full
def test_stuck_victims_stop_a_preemptor_after_the_second_even_across_a_restart(api, tenure, see):
    stays = {"metadata": {"finalizers": ["tenure.test/stuck"]}, "terminationGracePeriodSeconds": 1}
    for n in range(5):
        api.create(node(f"n{n}", cpu=1), pod(f"low-{n}", cpu=1, node=f"n{n}", **stays))
    first = tenure()
    api.create(pod("urgent", cpu=1, priority_class="high"))
    eventually(lambda: len(see.evicted()) == 2, 60)
    assert api.get("Pod", "urgent")["metadata"]["annotations"]["tenure/preemptions-in-vain"] == "1"
    first.stop()

    tenure()
    never(lambda: len(see.evicted()) > 2, 40)
    message = api.condition("urgent", "PodScheduled")["message"]
    assert "it evicts nobody while victims are stuck" in message
    assert all(f"Pod default/{name} on node" in message for name in see.evicted())


def test_a_slow_deletion_holds_up_no_other_pod(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), pod("low", cpu=1, node="n1"))
    deletion = proxy.hold("DELETE", "/pods/low$", times=None)
    tenure(kubeconfig=proxy.kubeconfig)

    api.create(pod("urgent", cpu=1, priority_class="high"))
    deletion.wait()
    api.create(pod("tiny"))

    assert see.node_of("tiny") == "n1"


def test_a_spent_budget_ranks_before_priorities(api, kubelets, tenure, see):
    covered = {"budget": "spent"}
    api.create(
        node("n1", cpu=2),
        node("n2", cpu=2),
        pod("h", cpu=1, node="n1", priority_class="high", annotations=SLOW_TO_STOP),
        pod("l", cpu=1, node="n1", labels=covered, annotations=SLOW_TO_STOP),
        pod("m", cpu=2, node="n2", priority_class="medium", labels=covered),
        disruption_budget("spent", covered, minAvailable=2),
    )
    eventually(lambda: api.get("PodDisruptionBudget", "spent")["status"]["currentHealthy"] == 2, 90)
    tenure()

    api.create(pod("p", cpu=1, priority_class="top"))
    see.evicts("h")
    kubelets.release("h")
    assert see.node_of("p") == "n1"


def test_a_second_victim_is_taken_only_when_the_first_is_of_no_use(api, tenure, see):
    api.create(node("n1", cpu=1), node("n2", cpu=1), pod("l", cpu=1, node="n1"))
    api.create(pod("m", cpu=1, node="n2", priority_class="medium"))
    tenure()
    api.create(pod("p", cpu=1, priority_class="high"))
    see.evicts("l")

    api.patch("Node", "n2", node("n2", cpu="1100m"), subresource="status")
    api.patch("Pod", "p", {"metadata": {"labels": {"try": "again"}}})
    see.evicts("l")

    api.patch("Node", "n1", {"spec": {"taints": [taint("broken")]}})
    see.evicts("l", "m")
    api.delete("Pod", "m", grace=0)
    assert see.node_of("p") == "n2"


def test_a_nominee_whose_room_is_taken_loses_its_nomination(api, tenure, see):
    api.create(node("n1", memory="32Gi"), pod("l", memory="10Gi", node="n1"))
    tenure()
    api.create(pod("m", memory="25Gi", priority_class="medium"))
    see.evicts("l")
    assert see.nomination("m") == "n1"

    api.create(pod("h", memory="20Gi", priority_class="high"))
    assert see.node_of("h") == "n1"
    api.delete("Pod", "l", grace=0)
    api.create(pod("q", memory="10Gi"))

    assert see.node_of("q") == "n1"
    eventually(lambda: see.nomination("m") is None)
    never(lambda: api.node_of("m") or see.evicted(), 1)


def test_a_victim_that_goes_at_once_never_leaves_its_preemptor_asleep(api, tenure, see):
    api.create(node("n1", cpu=2))
    scheduler = tenure()

    for turn in range(50):
        for name in "ab":
            api.create(pod(f"{name}{turn}", cpu=1, node="n1", terminationGracePeriodSeconds=0))
        api.create(pod(f"urgent{turn}", cpu=1, priority_class="high"))
        assert see.node_of(f"urgent{turn}") == "n1"
        survivor, urgent = (each["metadata"]["name"] for each in api.list("Pod"))
        api.delete("Pod", survivor, grace=0)
        api.delete("Pod", urgent, grace=0)

    assert scheduler.metric("scheduler_preemption_victims_sum") == 50


def test_a_restart_keeps_the_nomination_and_takes_no_second_victim(api, tenure, see):
    api.create(node("n1", cpu=2), node("n2", cpu=2), pod("other", cpu=2, node="n2"))
    grace = {"terminationGracePeriodSeconds": 600}
    api.create(pod("victim", cpu=1, node="n1", priority_class="medium", **grace))
    api.patch("Node", "n2", {"spec": {"unschedulable": True}})
    first = tenure()
    api.create(pod("urgent", cpu=2, priority_class="high"))
    see.evicts("victim")
    first.kill()

    # Now there is a cheaper victim, and a pod that would like the half of n1 that is free.
    api.patch("Node", "n2", {"spec": {"unschedulable": False}})
    api.create(pod("squatter", cpu=1))
    tenure()

    eventually(lambda: api.condition("squatter", "PodScheduled"))
    see.evicts("victim")
    assert (see.nomination("urgent"), api.node_of("squatter")) == ("n1", None)
    api.delete("Pod", "victim", grace=0)
    assert see.node_of("urgent") == "n1"


def test_nobody_is_evicted_for_a_pod_that_never_preempts_or_would_not_fit(api, tenure, see):
    api.create(priority_class("polite", 1000, preemptionPolicy="Never"), node("n1", cpu=2))
    api.create(pod("low", cpu=1, node="n1"), pod("top", cpu=1, node="n1", priority_class="top"))
    tenure()

    api.create(pod("polite", cpu=1, priority_class="polite"))
    see.waits("polite", f"{NO_CPU} It evicts nobody, since its preemptionPolicy is Never.")
    api.create(pod("wide", cpu=2, priority_class="high"))
    see.waits("wide", f"{NO_CPU} Evicting pods of lower priority would not make room.")


@pytest.mark.parametrize("plugin", ["DefaultPreemption", "PreemptionToleration"])
def test_disabling_either_plugin_turns_preemption_off(api, tenure, see, plugin):
    api.create(node("n1", cpu=1), pod("low", cpu=1, node="n1"))
    tenure({"profiles": [{"plugins": {"postFilter": {"disabled": [{"name": plugin}]}}}]})

    api.create(pod("urgent", cpu=1, priority_class="top"))
    see.waits("urgent", NO_CPU)


def test_a_job_can_tell_preemption_from_failure_and_runs_again(api, kubelets, tenure, see):
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "training"},
        "spec": {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [ignore]},
            "template": {"spec": pod("step", cpu=1, restartPolicy="Never")["spec"]},
        },
    }

    def running():
        found = api.list("Pod", labelSelector="job-name", fieldSelector="status.phase=Running")
        return found and found[0]["metadata"]["name"]

    api.create(node("n1", cpu=1), job)
    tenure()
    first = eventually(running, 90)

    api.create(pod("urgent", cpu=1, priority_class="high"))
    assert see.node_of("urgent") == "n1"
    api.delete("Pod", "urgent", grace=0)

    second = eventually(running, 90)
    assert second != first
    kubelets.finish(second)
    eventually(lambda: api.get("Job", "training")["status"].get("succeeded") == 1, 60)
    assert "failed" not in api.get("Job", "training")["status"]
