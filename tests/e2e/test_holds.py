"""Holds and strict budgets, as a real API server and its controllers take them."""

import json
import time

import pytest

from scheduler.objects.meta import rfc3339
from tests.builders import disruption_budget, node, pod, priority_class
from tests.rig import eventually, never
from tests.simulation.commands import invoke
from tests.world import with_args


def test_a_promise_outlasts_a_restart_and_is_kept(api, control_plane, tenure, see, tmp_path):
    def protect_until(time):
        policy = priority_class("batch", 10, minimum=1000, seconds=time - began)
        api.patch("PriorityClass", "batch", {"metadata": policy["metadata"]})

    def promise(time):
        return (
            "0/1 nodes are available: 1 Insufficient cpu. Pod default/old on node n1 is protected "
            f"by PriorityClass batch until {rfc3339(time)}. "
            f"It starts by {rfc3339(time)} on n1, plus its victims' grace period."
        )

    api.create(node("n1", cpu=4, gpu=1), priority_class("urgent", 100))
    api.create(priority_class("batch", 10, minimum=1000, seconds=3600))
    began = int(time.time()) - 100
    api.create(pod("old", cpu=2, gpu=1, node="n1", priority_class="batch"))
    since = {"type": "PodScheduled", "status": "True", "lastTransitionTime": rfc3339(began)}
    api.patch("Pod", "old", {"status": {"conditions": [since]}}, subresource="status")
    first = tenure()
    api.create(pod("urgent", cpu=4, priority_class="urgent"))
    see.told("urgent", promise(began + 3600))
    assert (see.nomination("urgent"), first.metric("tenure_holds")) == (None, 1)

    assert first.stop() == 0
    api.create(pod("late", cpu=1, priority_class="batch"))
    second = tenure()
    see.told(
        "late",
        "0/1 nodes are available: 1 node(s) were held for another pod. Node n1 is held for pod "
        f"default/urgent until {rfc3339(began + 3600)}. "
        "Evicting pods of lower priority would not make room.",
    )
    live, snapshot = ("--kubeconfig", control_plane.kubeconfig), tmp_path / "snapshot.json"
    snapshot.write_text(invoke("snapshot", *live).stdout)
    for source in (live, ("--from", snapshot)):
        holds = json.loads(invoke("explain", "late", "-ojson", *source).stdout)["holds"]
        assert [(x["name"], x["until"]) for x in holds] == [("urgent", rfc3339(began + 3600))]

    protect_until(began + 7200)
    see.told("urgent", promise(began + 7200))
    assert second.metric("tenure_hold_slips_total", cause="policy") == 1
    protect_until(int(time.time()) + 2)
    eventually(lambda: see.evicted() == ["old"])
    stored = json.loads(api.get("Pod", "urgent")["metadata"]["annotations"]["tenure/hold"])
    assert (stored["node"], stored["graceSeconds"]) == ("n1", 30)
    api.delete("Pod", "old", grace=0)
    assert (see.node_of("urgent"), api.node_of("late")) == ("n1", None)
    lost = [second.metric(f"tenure_preemption_lost_{x}_seconds_total") for x in ("cpu", "gpu")]
    assert lost[0] == 2 * lost[1] > 200
    assert (second.metric("tenure_hold_slips_total"), second.metric("tenure_holds")) == (1, 0)


@pytest.mark.full
def test_two_preemptors_race_for_a_strict_budget_of_one(api, kubelets, tenure, see):
    web, names = {"app": "web"}, ("a", "b")
    api.create(priority_class("urgent", 100), *(node(name, cpu=1) for name in names))
    api.create(*(pod(f"web-{name}", cpu=1, node=name, labels=web) for name in names))
    api.create(disruption_budget("web", web, minAvailable=1))
    eventually(lambda: api.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"], 90)
    api.create(*(pod(f"urgent-{name}", cpu=1, priority_class="urgent") for name in names))

    def bound():
        return sum(bool(api.node_of(f"urgent-{name}")) for name in names)

    tenure(with_args("PreemptionToleration", strictBudgets=True))
    eventually(bound, 60)
    never(lambda: bound() > 1 or not api.list("Pod", labelSelector="app=web"), 2)
