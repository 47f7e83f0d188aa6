"""Which pods tenure takes, and what it tells them."""

from tests.builders import mounts, node, pod
from tests.rig import eventually, never

NO_VICTIMS = "Evicting pods of lower priority would not make room."
FULL = f"0/1 nodes are available: 1 Insufficient cpu. {NO_VICTIMS}"


def test_each_profile_places_its_pods_in_its_own_way(api, tenure, see):
    packing = {"scoringStrategy": {"type": "MostAllocated"}}
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["small"]}]}
    pooled = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    profiles = [
        {},
        {
            "schedulerName": "packing",
            "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 10}]}},
            "pluginConfig": [{"name": "NodeResourcesFit", "args": packing}],
        },
        {
            "schedulerName": "pooled",
            "pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": pooled}}],
        },
    ]
    api.create(node("busy", cpu=16), node("idle", cpu=16))
    api.create(node("small", cpu=4, labels={"pool": "small"}))
    api.create(pod("standing", cpu=12, memory="24Gi", node="busy"))
    tenure({"profiles": profiles})

    for name, place in {"tenure": "idle", "packing": "busy", "pooled": "small"}.items():
        api.create(pod(name, cpu=1, memory="2Gi", scheduler=name))
        assert see.node_of(name) == place
        assert see.event(name, "Scheduled")["reportingController"] == name


def test_it_takes_only_its_own_pods_but_counts_all(api, kubelets, tenure, see):
    api.create(node("n1", cpu=2), pod("theirs", scheduler="default-scheduler"))
    api.create(pod("standing", cpu=2, node="n1", scheduler="other", namespace="kube-system"))
    eventually(lambda: api.condition("standing", "Ready", "kube-system"))
    tenure()

    api.create(pod("ours", cpu=1))
    see.waits("ours", FULL)
    failed = see.event("ours", "FailedScheduling")
    assert (failed["type"], failed["note"]) == ("Warning", FULL)

    kubelets.finish("standing", "kube-system")
    assert see.node_of("ours") == "n1"
    bound = see.event("ours", "Scheduled")
    assert (bound["type"], bound["note"]) == ("Normal", "Successfully assigned default/ours to n1")
    never(lambda: api.condition("theirs", "PodScheduled") or api.events("theirs"), 1)


def test_a_gated_pod_is_left_alone_until_its_last_gate_goes(api, tenure, see):
    api.create(node("n1"), pod("gated", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    scheduler = tenure()

    api.patch("Pod", "gated", {"spec": {"schedulingGates": [{"name": "b"}]}})
    never(lambda: api.condition("gated", "PodScheduled")["reason"] != "SchedulingGated", 1)
    assert scheduler.metric("scheduler_schedule_attempts_total") == 0

    api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert see.node_of("gated") == "n1"


def test_a_pod_whose_claim_is_missing_waits_and_is_told_which(api, tenure, see):
    api.create(node("n1"), pod("claiming", volumes=mounts("data")), pod("plain"))
    tenure()

    see.waits("claiming", '0/1 nodes are available: persistentvolumeclaim "data" not found.')
    assert see.node_of("plain") == "n1"


def test_an_unchanged_status_is_not_written_again_even_after_a_restart(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), pod("standing", cpu=1, node="n1"), pod("waiting", cpu=1))
    first = tenure(kubeconfig=proxy.kubeconfig)
    see.told("waiting", FULL)
    never(lambda: first.metric("scheduler_schedule_attempts_total") > 1, 2)
    first.stop()

    second = tenure(kubeconfig=proxy.kubeconfig)

    eventually(lambda: second.metric("scheduler_schedule_attempts_total", result="unschedulable"))
    never(lambda: len(proxy.seen("PATCH", "/pods/waiting/status$")) != 1, 1)
