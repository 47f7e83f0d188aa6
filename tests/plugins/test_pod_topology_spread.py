import pytest

from scheduler.config.errors import ConfigError
from tests.builders import HOSTNAME, ZONE, node, pod, spread, taint
from tests.world import GATED, World, scored, with_args

APP = {"app": "a"}


def member(name, on=None, **fields):
    return pod(name, node=on, **{"labels": APP} | fields)


def spreading(name="P", **fields):
    return member(name, topologySpreadConstraints=[spread(HOSTNAME, APP, **fields)])


@pytest.fixture
def lopsided(world):
    world.add(node("n1"), node("n2"), node("n3", taints=[taint("t")]))
    world.add(member("a", "n1"), member("b", "n2"))
    return world


def test_an_empty_node_that_cannot_be_used_blocks_until_it_is_deleted(lopsided):
    lopsided.add(spreading())
    assert lopsided.node_of("P") is None
    lopsided.delete("n3", "Node")
    assert lopsided.node_of("P")


def test_a_tainted_node_does_not_count_if_taints_are_honoured(lopsided):
    lopsided.add(spreading(nodeTaintsPolicy="Honor"))
    assert lopsided.node_of("P")


def test_a_pod_stops_counting_when_it_starts_to_terminate(lopsided):
    lopsided.add(spreading())
    lopsided.terminate("b")
    assert lopsided.node_of("P") == "n2"


def test_too_few_domains_make_the_least_zero(world):
    world.add(node("n1"), member("a", "n1"), spreading(minDomains=2))
    assert world.node_of("P") is None
    world.add(node("n2"))
    assert world.node_of("P") == "n2"


def test_match_label_keys_count_only_the_pods_own_revision(lopsided):
    constraint = spread(HOSTNAME, APP, matchLabelKeys=["revision"])
    lopsided.add(
        member("P", labels=APP | {"revision": "2"}, topologySpreadConstraints=[constraint])
    )
    assert lopsided.node_of("P")


def test_a_node_without_the_key_is_refused_for_good(world):
    world.add(node("n1"), member("P", topologySpreadConstraints=[spread(ZONE, APP)]))
    assert world.message("P") == (
        "0/1 nodes are available: "
        "1 node(s) didn't match pod topology spread constraints (missing required label)."
    )


def test_preemption_evicts_just_enough_to_mend_the_skew(lopsided):
    lopsided.add(member("a2", "n1"), member("b2", "n2", priority=5), pod("bystander", node="n1"))
    lopsided.add(member("P", priority=3, topologySpreadConstraints=[spread(HOSTNAME, APP)]))
    assert (lopsided.evicted, lopsided.node_of("P")) == (["a", "a2"], "n1")


SERVICE = {
    "kind": "Service",
    "metadata": {"name": "s", "namespace": "default"},
    "spec": {"selector": APP},
}
REPLICA_SET = SERVICE | {"kind": "ReplicaSet", "spec": {"selector": {"matchLabels": APP}}}
OWNED = {
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "s", "controller": True}
    ]
}


@pytest.mark.parametrize("owner", [SERVICE, REPLICA_SET])
def test_the_system_defaults_spread_the_pods_of_a_service_or_controller(owner):
    nodes = [node(f"n{n}", labels={ZONE: zone}) for n, zone in enumerate("xxy")]
    cluster = (*nodes, member("a", "n0"), member("b", "n0"), member("P", metadata=OWNED, **GATED))
    assert scored("PodTopologySpread", *cluster) is None
    assert scored("PodTopologySpread", owner, *cluster) == [100, 150, 200]


def test_a_listed_hard_default_ends_with_the_service_that_set_it_off():
    default = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    world = World(
        with_args("PodTopologySpread", defaultingType="List", defaultConstraints=[default])
    )
    world.add(SERVICE, node("n1"), member("P"))
    assert world.node_of("P") is None
    world.delete("s", "Service")
    assert world.node_of("P") == "n1"


def test_a_default_constraint_cannot_have_a_selector():
    args = {"defaultingType": "List", "defaultConstraints": [spread(ZONE, APP)]}
    with pytest.raises(ConfigError, match=r"args.defaultConstraints\[0\].labelSelector: cannot be"):
        World(with_args("PodTopologySpread", **args))


def test_a_replication_controller_overrides_what_a_service_selects():
    controller = SERVICE | {"kind": "ReplicationController", "spec": {"selector": {"app": "b"}}}
    owner = {"apiVersion": "v1", "kind": "ReplicationController", "name": "s", "controller": True}
    cluster = (SERVICE, controller, node("n1"), node("n2"), member("b", "n1", labels={"app": "b"}))
    relabelled = member("P", metadata={"ownerReferences": [owner]}, **GATED)
    assert scored("PodTopologySpread", *cluster, relabelled) == [132, 200]


def test_spread_holds_when_the_caches_of_columns_overflow(world):
    def zonal(name):
        return member(name, topologySpreadConstraints=[spread(ZONE, APP)])

    def tolerant(numbers):
        return (pod(f"t{i}", tolerations=[{"key": f"t{i}", "operator": "Exists"}]) for i in numbers)

    # A zone that has gone leaves a gap in the numbers of domains, until their column is rebuilt.
    world.add(node("n1", labels={ZONE: "gone"}), node("n2", labels={ZONE: "b"}), zonal("first"))
    world.add(node("n1", labels={ZONE: "a"}))
    spreads = [spread(ZONE, APP, skew=9)]
    world.add(pod("other", topologySpreadConstraints=spreads, nodeSelector={HOSTNAME: "n1"}))
    world.add(*tolerant(range(100)))
    world.add(zonal("second"))
    world.add(*(pod(f"k{i}", nodeSelector={f"key{i}": "v"}) for i in range(300)))
    world.add(*tolerant(range(100, 140)))
    world.add(zonal("third"), zonal("fourth"))
    assert {world.node_of("third"), world.node_of("fourth")} == {"n1", "n2"}
