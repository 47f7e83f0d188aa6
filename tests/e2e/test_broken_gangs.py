"""Gangs that have run and lose members, and preemptors that act together."""

import json

import yaml

from tests.builders import affinity, disruption_budget, gang, node, pod, priority_class, term
from tests.e2e.onlooker import A_WHILE, PATIENCE
from tests.e2e.test_gangs import EXAMPLE, status, sweeper, until_bound  # noqa: F401
from tests.e2e.test_jobs import running
from tests.rig import eventually, never
from tests.world import with_args


def test_a_gang_that_is_pinned_to_a_drained_rack_starts_afresh_on_another(
    api, control_plane, tenure, kubelets, see, command
):
    def racks():
        return "".join(sorted(api.node_of(name)[0] for name in running(api)))

    group, job = yaml.safe_load_all(EXAMPLE.read_text())
    template = job["spec"]["template"]
    template["spec"]["affinity"] = affinity(near=[term("rack", template["metadata"]["labels"])])
    api.create(*(node(f"a{n}", cpu=1, labels={"rack": "a"}) for n in range(3)), group, job)
    scheduler = tenure(with_args("Coscheduling", brokenGangTimeoutSeconds=15))
    eventually(lambda: racks() == "aaa", PATIENCE)
    api.create(*(node(f"b{n}", cpu=1, labels={"rack": "b"}) for n in range(3)))

    control_plane.kubectl("drain", "a0")
    note = see.event("training", "GangBroken")["note"]
    status(api, "training", phase="Unknown")
    stored = eventually(lambda: api.get("PodGroup", "training")["metadata"].get("annotations"))
    record = json.loads(stored["tenure/broken"])
    said = f"PodGroup default/training has been broken since {record['since']}: {record['cause']}"
    assert record["cause"].endswith("on node a0 was evicted (EvictionByEvictionAPI).")
    assert note == f"{said} It has 2 of 3 members."
    assert said in command("doctor")[1]
    assert said in command("explain", min(running(api)))[1]
    since = "tenure_broken_gang_since_timestamp_seconds"
    assert scheduler.metric(since, pod_group="default/training", reason="MemberEvicted") > 0
    assert (scheduler.metric("tenure_broken_gangs"), racks()) == (1, "aa")

    assert see.event("training", "BrokenGangEvicted")["note"].endswith("lets it start afresh.")
    eventually(lambda: racks() == "bbb", PATIENCE)
    status(api, "training", phase="Running")
    assert "annotations" not in api.get("PodGroup", "training")["metadata"]
    assert scheduler.metric("tenure_broken_gangs") == 0


def test_an_eviction_is_finished_after_kubernetes_has_cleared_its_marks(api, tenure, proxy, see):
    api.create(node("n1", cpu=2), priority_class("high", 100), *gang("g", 2, cpu=1))
    alone = {"leaderElection": {"leaderElect": False}}
    first = tenure(alone, kubeconfig=proxy.kubeconfig)
    until_bound(api, "g-0", "g-1")
    unsent = proxy.hold("DELETE", "/pods/g-1$", times=None, when=lambda each: not each.dry_run)
    api.create(pod("urgent", cpu=1, priority_class="high"))
    see.evicts("g-0")
    first.kill()
    unsent.discard()
    for name in ("urgent", "g-0"):
        api.delete("Pod", name, grace=0)
    # As the disruption controller does after two minutes.
    cleared = {"type": "DisruptionTarget", "status": "False", "reason": None, "message": None}
    api.patch(
        "Pod", "g-1", {"status": {"conditions": [cleared]}}, how="strategic", subresource="status"
    )
    never(see.evicted, A_WHILE)

    tenure(alone)
    see.evicts("g-1")


def test_two_preemptors_spend_a_budget_once(api, tenure, kubelets, see):
    web = {"app": "web"}
    api.create(*(node(f"n{n}", cpu=1) for n in range(3)), priority_class("high", 100))
    api.create(priority_class("dearer", 1), pod("dear", cpu=1, node="n2", priority_class="dearer"))
    api.create(*(pod(f"web-{n}", cpu=1, node=f"n{n}", labels=web) for n in range(2)))
    api.create(disruption_budget("web", web, minAvailable=1))
    eventually(lambda: api.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"] == 1)
    api.create(*(pod(name, cpu=1, priority_class="high") for name in "pq"))

    tenure()
    assert {see.node_of("p"), see.node_of("q")} in ({"n0", "n2"}, {"n1", "n2"})
