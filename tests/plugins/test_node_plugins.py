import pytest

from tests.builders import PREFERRED, REQUIRED, container, node, pod, taint
from tests.world import GATED, World, scored, with_args


def told(*manifests, config=None):
    world = World(config)
    world.add(*manifests)
    return world.node_of("p") or world.message("p").split(": ", 1)[1]


def term(key, operator, *values, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": list(values)}]}


def requiring(*terms):
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


SHAPE = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 90, "score": 0}]}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({"type": "LeastAllocated"}, [56, 81]),
        ({"type": "MostAllocated"}, [43, 18]),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": SHAPE}, [52, 80]),
        (
            {
                "type": "MostAllocated",
                "resources": [{"name": "cpu"}, {"name": "nvidia.com/gpu", "weight": 3}],
            },
            [56, 25],
        ),
    ],
)
def test_each_strategy_scores_as_kube_scheduler_does(strategy, expected):
    cluster = node("busy", gpu=2), node("idle"), pod("standing", cpu=2, memory=0, node="busy")
    config = with_args("NodeResourcesFit", scoringStrategy=strategy)
    config["profiles"][0]["plugins"] = {"score": {"disabled": [{"name": "Fragmentation"}]}}
    arriving = pod("p", cpu=1, memory="4Gi", gpu=1, **GATED)
    assert scored("NodeResourcesFit", *cluster, arriving, config=config) == expected


def test_balance_is_best_where_both_resources_are_used_alike():
    cluster = node("even", cpu=4, memory="4Gi"), node("odd", cpu=2, memory="16Gi")
    plugin = "NodeResourcesBalancedAllocation"
    assert scored(plugin, *cluster, pod("p", cpu=1, memory="1Gi", **GATED)) == [100, 78]
    assert scored(plugin, *cluster, pod("p", **GATED)) is None


def test_soft_taints_and_preferences_are_normalised_and_weighted():
    soft = [taint(key, effect="PreferNoSchedule") for key in "abc"]
    cluster = node("x", labels={"a": "1"}), node("y", taints=soft[:1]), node("z", taints=soft)
    wishes = [
        {"weight": 10, "preference": term("a", "Exists")},
        {"weight": 5, "preference": term("kubernetes.io/hostname", "NotIn", "z")},
    ]
    arriving = pod("p", affinity={"nodeAffinity": {PREFERRED: wishes}}, **GATED)
    assert scored("TaintToleration", *cluster, arriving) == [300, 201, 0]
    assert scored("NodeAffinity", *cluster, arriving) == [200, 66, 0]


MISMATCH = "1 node(s) didn't match Pod's node affinity/selector."


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([term("size", "Gt", "7")], "n1"),
        ([term("size", "Lt", "8")], MISMATCH),
        ([term("size", "Gt", "-1")], MISMATCH),
        ([term("size", "Gt", "abc"), term("size", "Exists")], "n1"),
        ([term("absent", "NotIn", "x")], "n1"),
        ([term("size", "DoesNotExist")], MISMATCH),
        ([{}], MISMATCH),
        ([term("metadata.name", "In", "n1", on="matchFields")], "n1"),
        (
            [term("metadata.name", "In", "n2", on="matchFields")],
            "1 node(s) didn't satisfy plugin(s) [NodeAffinity].",
        ),
    ],
)
def test_required_node_affinity(terms, expected):
    arriving = pod("p", affinity={"nodeAffinity": requiring(*terms)})
    assert told(node("n1", labels={"size": "8"}), arriving) == expected
    # The same verdict must come of waking a pod that waits for the node.
    world = World()
    world.add(node("other", taints=[taint("t")]), arriving)
    world.add(node("n1", labels={"size": "8"}))
    assert world.node_of("p") == ("n1" if expected == "n1" else None)


def test_added_affinity_confines_a_profile():
    config = with_args("NodeAffinity", addedAffinity=requiring(term("pool", "In", "batch")))
    assert told(node("n1"), pod("p"), config=config) == (
        "1 node(s) didn't match scheduler-enforced node affinity."
    )
    assert told(node("n1"), node("n2", labels={"pool": "batch"}), pod("p"), config=config) == "n2"


@pytest.mark.parametrize(
    ("wanted", "free"),
    [
        ({}, False),
        ({"hostIP": "10.0.0.1"}, False),
        ({"hostIP": "::"}, True),
        ({"protocol": "UDP"}, True),
    ],
)
def test_host_ports_clash_by_port_protocol_and_address(wanted, free):
    def listening(**fields):
        return [container(ports=[{"containerPort": 80, "hostPort": 80} | fields])]

    standing = pod("standing", node="n1", containers=listening(hostIP="10.0.0.1"))
    assert (told(node("n1"), standing, pod("p", containers=listening(**wanted))) == "n1") is free


def test_every_shortfall_is_counted_and_the_counts_are_sorted_as_text():
    nodes = [node(f"n{n}", cpu=1, memory="1Gi" if n < 2 else "8Gi") for n in range(10)]
    assert told(*nodes, pod("p", cpu=2, memory="2Gi")) == (
        "10 Insufficient cpu, 2 Insufficient memory. "
        "No node is large enough: the pod asks for 2 cpu and the largest has 1."
    )


def test_a_pod_that_each_node_is_too_small_for_in_another_way_is_told_so():
    nodes = node("a", cpu=8, memory="1Gi"), node("b", cpu=1, memory="8Gi")
    assert told(*nodes, pod("p", cpu=2, memory="2Gi")).endswith(
        "No node is large enough: the pod asks for 2 cpu and 2Gi memory together."
    )


def test_only_extended_resources_can_be_ignored():
    config = with_args(
        "NodeResourcesFit", ignoredResources=["cpu"], ignoredResourceGroups=["nvidia.com"]
    )
    assert told(node("n1"), pod("p", gpu=1), config=config) == "n1"
    assert told(node("n1"), pod("p", cpu=5), config=config).startswith("1 Insufficient cpu.")


def test_an_arriving_pod_is_scored_by_its_containers_and_not_its_pod_level_requests():
    arriving = pod("p", cpu=1, memory="8Gi", resources={"requests": {"cpu": "3"}}, **GATED)
    assert scored("NodeResourcesFit", node("n1"), arriving) == [75]


def test_a_nominated_node_is_judged_even_if_the_pod_names_only_others():
    named = requiring(term("metadata.name", "In", "n2", on="matchFields"))
    nominee = pod("p", affinity={"nodeAffinity": named}) | {"status": {"nominatedNodeName": "n1"}}
    world = World()
    world.add(node("n1"), nominee)
    assert world.reports[0].message.text == f"0/1 nodes are available: {MISMATCH}"


def test_nothing_is_assumed_of_a_pod_with_pod_level_requests_that_names_a_resource_anywhere():
    spec = {"resources": {"requests": {"cpu": "2"}}, "initContainers": [container("i", memory=0)]}
    cluster = (node("n1", memory="1Gi"), pod("a", node="n1", **spec))
    assert scored("NodeResourcesFit", *cluster, pod("p", cpu=0, memory=0, **GATED)) == [75]


def test_the_nodes_that_a_nominee_does_not_name_are_also_put_down_to_what_failed_on_its_own():
    named = requiring(term("metadata.name", "In", "n1", on="matchFields"))
    nominee = pod("p", affinity={"nodeAffinity": named}) | {"status": {"nominatedNodeName": "n1"}}
    world = World()
    world.add(node("n1", unschedulable=True), node("n2"), nominee)
    assert "plugin(s) [NodeAffinity NodeUnschedulable]" in world.reports[0].message.text
