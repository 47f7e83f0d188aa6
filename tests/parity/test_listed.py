"""What README.md says of kube-scheduler is so, or listed.py leaves out too much."""

import pytest

from scheduler.objects.volumes import BIND_COMPLETED
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    claims,
    container,
    csi_node,
    device,
    device_class,
    mounts,
    node,
    on_nodes,
    partitioned,
    pod,
    resource_claim,
    resource_slice,
    share,
    shared_card,
    spread,
    storage_class,
    taint_rule,
    term,
    volume,
    volume_claim,
    wanted,
)
from tests.parity.listed import STAMP
from tests.parity.pair import paired
from tests.parity.random_cluster import IMPATIENT
from tests.parity.reference import scheduled

APP = {"app": "a"}
GIB = 2**30


@pytest.fixture
def pair(plane):
    with paired(plane, [{"schedulerName": "tenure", "pluginConfig": [IMPATIENT]}]) as pair:
        yield pair


def add(pair, *manifests):
    return [pair.store.create(each) for each in manifests][-1]


def decisions(pair, manifest):
    """kube-scheduler's and tenure's."""
    offered = pair.offer(manifest)
    ours = pair.subject.decision(offered)
    return pair.reference.decision(offered), ours


def holding(name, size):
    return node(name, status={"images": [{"names": ["pause:latest"], "sizeBytes": size}]})


def locality(both):
    return [[each.scores["ImageLocality", name] for name in ("n1", "n2")] for each in both]


def test_an_image_keeps_its_share_on_a_node_that_has_not_changed(pair):
    add(pair, node("n0"), holding("n1", GIB))  # The barrier changes the first node.
    decisions(pair, pod("refused", cpu=99))
    add(pair, holding("n2", GIB))
    assert locality(decisions(pair, pod("p"))) == [[32, 67], [67, 67]]


def test_an_image_keeps_the_size_that_was_first_reported(pair):
    first = add(pair, holding("n0", GIB // 2))
    pair.reference.catch_up()
    add(pair, holding("n1", GIB), holding("n2", GIB))
    pair.store.delete(first)
    assert locality(decisions(pair, pod("p"))) == [[50, 50], [100, 100]]


def test_huge_amounts_fit(pair):
    add(pair, node("n1", memory="16Pi"))
    theirs, ours = decisions(pair, pod("p", memory="9Pi"))
    assert (theirs.node, ours.node) == ("n1", "")


def test_the_anti_affinity_of_a_nominee_is_ignored(pair):
    add(pair, node("n1"))
    pair.nominate(pod("nominee", affinity=affinity(far=[term(HOSTNAME, APP)])), "n1")
    theirs, ours = decisions(pair, pod("p", labels=APP))
    assert (theirs.node, ours.node) == ("n1", "")


def test_a_namespace_selector_that_needs_no_label_selects_every_namespace(pair):
    add(pair, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "here"}})
    add(pair, node("n1"), pod("a", node="n1", labels=APP, namespace="here"))
    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["here"]}
    elsewhere = term(HOSTNAME, APP, namespaceSelector={"matchExpressions": [others]})
    theirs, ours = decisions(pair, pod("p", priority=1, affinity=affinity(far=[elsewhere])))
    assert (theirs.victims, ours.node) == ({"a"}, "n1")


def test_a_host_port_that_two_pods_have_is_free_once_either_goes(pair):
    port = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    twin = add(pair, node("n1"), *(pod(name, node="n1", containers=port) for name in "ab"))
    pair.reference.catch_up()
    pair.store.delete(twin)
    theirs, ours = decisions(pair, pod("p", containers=port))
    assert (theirs.node, ours.node) == ("n1", "")


def test_a_terminating_victim_is_taken_off_a_spread_count_twice(pair):
    add(pair, node("n1", labels={ZONE: "x"}), node("n2", labels={ZONE: "y"}, unschedulable=True))
    add(pair, pod("stays", node="n1", labels=APP, priority=9))
    pair.store.terminate(add(pair, pod("leaves", node="n1", labels=APP)))
    spreading = pod("p", labels=APP, priority=1, topologySpreadConstraints=[spread(ZONE, APP)])
    theirs, ours = decisions(pair, spreading)
    assert (theirs.victims, ours.victims) == ({"leaves"}, set())


def test_an_empty_spread_selector_counts_nominees_and_victims(pair):
    add(pair, node("n1"), node("n2", unschedulable=True), pod("a", node="n1"))
    pair.nominate(pod("nominee", priority=1), "n1")
    spreading = pod("p", priority=1, topologySpreadConstraints=[spread(HOSTNAME, {})])
    theirs, ours = decisions(pair, spreading)
    assert (theirs.victims, ours.node) == ({"a"}, "n1")


def test_a_preemptor_waits_for_a_victim_that_cannot_make_its_room(pair):
    add(pair, node("n1", cpu=4), pod("victim", node="n1", cpu=4))
    decisions(pair, pod("first", cpu=4, priority=1))
    pair.store.delete(pair.store.get("Pod", "first"))
    add(pair, pod("usurper", node="n1", cpu=4, priority=9), node("n2"), pod("b", node="n2", cpu=4))
    theirs, ours = decisions(pair, pair.nominate(pod("p", cpu=4, priority=1), "n1"))
    assert (theirs.victims, ours.victims) == (set(), {"b"})


def test_a_preemption_clears_lower_nominations_though_both_pods_would_fit(pair):
    add(pair, node("n1", cpu=4), pod("victim", node="n1", cpu=4))
    pair.nominate(pod("lower", cpu=1, priority=1), "n1")
    decisions(pair, pod("p", cpu=1, priority=2))
    assert "nominatedNodeName" not in pair.store.get("Pod", "lower")["status"]


def test_a_refusal_goes_on_with_nested_counts(pair):
    add(pair, node("n1", cpu=1))
    decisions(pair, pod("p", cpu=2))
    assert "preemption: 0/1 nodes are" in scheduled(pair.store.get("Pod", "p"))["message"]


BOUND = {"annotations": {BIND_COMPLETED: "yes"}}
ROOTED = device("d0", **{"example.com/root": 1})
FILTER_ERROR = 'running "DynamicResources" filter plugin'


def test_a_claim_that_is_mounted_twice_needs_two_volumes(pair):
    add(pair, node("n1"), storage_class("local"), volume_claim("c", "local"))
    add(pair, volume("v", "local") | {"status": {"phase": "Available"}})
    twice = [each | {"name": name} for each in mounts("c") for name in "ab"]
    theirs, ours = decisions(pair, pod("p", volumes=twice))
    assert (theirs.node, ours.node) == ("", "n1")


def exclusive_claim():
    return volume_claim("c", metadata=BOUND, volumeName="v", accessModes=["ReadWriteOncePod"])


def test_an_exclusive_claim_that_two_pods_have_is_free_once_either_goes(pair):
    add(pair, node("n1"), node("n2"), volume("v"), exclusive_claim())
    add(pair, pod("a", node="n1", volumes=mounts("c")))
    add(pair, pod("b", node="n2", volumes=mounts("c"), priority=9))
    theirs, ours = decisions(pair, pod("p", volumes=mounts("c"), priority=1))
    assert (theirs.victims, ours.victims) == ({"a"}, set())


def test_an_exclusive_claim_is_freed_by_its_namesake_in_another_namespace(pair):
    add(pair, node("n1"), volume("v"), exclusive_claim())
    add(pair, pod("user", node="n1", volumes=mounts("c"), priority=9))
    add(pair, pod("stranger", node="n1", volumes=mounts("c"), namespace="kube-public"))
    theirs, ours = decisions(pair, pod("p", volumes=mounts("c"), priority=1))
    assert (theirs.victims, ours.victims) == ({"stranger"}, set())


def test_the_exclusive_claim_of_a_nominee_is_ignored(pair):
    add(pair, node("n1"), volume("v"), exclusive_claim())
    pair.nominate(pod("nominee", volumes=mounts("c")), "n1")
    theirs, ours = decisions(pair, pod("p", volumes=mounts("c")))
    assert (theirs.node, ours.node) == ("n1", "")


def test_a_migrated_volume_is_held_to_the_zone_label_of_its_driver(pair):
    migrated = csi_node("n1", 9, "ebs.csi.aws.com")
    marks = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
    migrated["metadata"]["annotations"] = marks
    disk = {"csi": None, "awsElasticBlockStore": {"volumeID": "vol-1"}}
    add(
        pair,
        node("n1", labels={ZONE: "a"}),
        migrated,
        volume("v", nodes=on_nodes(ZONE, "a"), **disk),
    )
    add(pair, volume_claim("c", metadata=BOUND, volumeName="v"))
    theirs, ours = decisions(pair, pod("p", volumes=mounts("c")))
    assert (theirs.node, ours.node) == ("", "n1")


def test_a_gce_disk_in_zones_of_no_one_region_counts_against_no_limit(pair):
    add(pair, node("n1", labels={ZONE: "a"}), csi_node("n1", 0, "pd.csi.storage.gke.io"))
    source = {"csi": None, "gcePersistentDisk": {"pdName": "d"}}
    add(pair, volume("v", metadata={"labels": {ZONE: "a__c"}}, **source))
    add(pair, volume_claim("c", metadata=BOUND, volumeName="v"))
    theirs, ours = decisions(pair, pod("p", volumes=mounts("c")))
    assert (theirs.node, ours.node) == ("n1", "")


def test_a_portworx_volume_counts_only_where_the_node_has_migrated(pair):
    add(pair, node("n1"), csi_node("n1", 0, "pxd.portworx.com"))
    disk = {"name": "disk", "portworxVolume": {"volumeID": "v"}}
    theirs, ours = decisions(pair, pod("p", volumes=[disk]))
    assert (theirs.node, ours.node) == ("n1", "")


def with_devices(pair, slices, *requests, **fields):
    add(pair, node("n1"), node("n2"), device_class(), *slices)
    add(pair, resource_claim("c", *requests, **fields))
    return decisions(pair, pod("p", resourceClaims=claims("c")))


def test_an_old_generation_counts_on_a_node_that_does_not_reach_the_new(pair):
    moved = resource_slice("new", 0, node="n2", pool={"name": "old", "generation": 2})
    theirs, ours = with_devices(pair, [resource_slice("old", 1, node="n1"), moved])
    assert (theirs.node, ours.node) == ("n1", "")


def twins(**pool):
    return [resource_slice(name, 1, node="n1", pool={"name": "a", **pool}) for name in "ab"]


@pytest.mark.parametrize(
    ("slices", "asked", "fields"),
    [
        (twins(resourceSliceCount=2), wanted(), {}),
        (twins(resourceSliceCount=2)[:1], wanted("All"), {}),
        (twins()[:1], wanted("All"), {"constraints": [{"matchAttribute": "example.com/root"}]}),
        (
            [resource_slice("a", [device("bare"), ROOTED], node="n1")],
            wanted(1, 'device.attributes["example.com"].root == 1'),
            {},
        ),
    ],
    ids=["invalid pool", "incomplete pool", "broken constraint", "failing selector"],
)
def test_trouble_with_the_devices_of_one_node_fails_the_pod_on_all(pair, slices, asked, fields):
    sound = resource_slice("sound", [ROOTED], node="n2")
    theirs, ours = with_devices(pair, [*slices, sound], asked, **fields)
    assert theirs.refusal.startswith(FILTER_ERROR)
    assert "n2" in ours.feasible


def test_a_device_that_two_claims_have_is_free_once_either_goes(pair):
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "s", "device": "gpu-0"}
    status = {"allocation": {"devices": {"results": [result]}}}
    add(pair, node("n1"), device_class(), resource_slice("s", 1), resource_claim("c"))
    twin = add(pair, *(resource_claim(name, status=status) for name in "ab"))
    pair.reference.catch_up()
    pair.store.delete(twin)
    theirs, ours = decisions(pair, pod("p", resourceClaims=claims("c")))
    assert (theirs.node, ours.node) == ("n1", "")


def test_the_config_of_a_claim_is_repeated_for_each_request_that_it_names(pair):
    config = {"requests": ["r0", "r1"], "opaque": {"driver": "example.com", "parameters": {}}}
    with_devices(pair, [resource_slice("s", 2)], wanted(), wanted(), config=[config])
    written = pair.store.get("ResourceClaim", "c")["status"]["allocation"]
    assert len(written["devices"]["config"]) == 2


def test_an_alternative_for_all_is_passed_over_after_another(pair):
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "s", "device": "bare"}
    add(pair, resource_claim("u", status={"allocation": {"devices": {"results": [result]}}}))
    rooted = wanted("All", '"root" in device.attributes["example.com"]', name="s1")
    slices = [resource_slice("s", [device("bare"), ROOTED], node="n1")]
    theirs, ours = with_devices(pair, slices, [wanted("All", name="s0"), rooted])
    assert (theirs.node, ours.node) == ("", "n1")


def test_the_first_alternative_takes_the_devices_that_a_later_one_for_all_matches(pair):
    asked = [wanted(1, "false", name="s0"), wanted("All", name="s1")]
    theirs, ours = with_devices(pair, [resource_slice("s", 2, node="n1")], asked, wanted())
    assert (theirs.node, ours.node) == ("n1", "")


def test_a_pod_is_bound_to_a_claim_whose_device_will_have_it_evicted(pair):
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "s", "device": "gpu-0"}
    add(pair, node("n1"), resource_slice("s", 1), taint_rule("r", "NoExecute"))
    allocation = {"devices": {"results": [result]}} | STAMP
    add(pair, resource_claim("c", status={"allocation": allocation}))
    theirs, ours = decisions(pair, pod("p", resourceClaims=claims("c")))
    assert (theirs.node, ours.node, ours.gives_back) == ("n1", "", True)


def test_the_tolerations_of_a_request_are_not_copied_into_its_allocation(pair):
    with_devices(pair, [resource_slice("s", 1)], wanted(tolerations=[{"operator": "Exists"}]))
    written = pair.store.get("ResourceClaim", "c")["status"]["allocation"]
    assert written["devices"]["results"][0].keys() == {"request", "driver", "pool", "device"}


def test_both_take_a_rule_without_a_selector_to_taint_every_device(pair):
    rule = taint_rule("r")
    del rule["spec"]["deviceSelector"]
    theirs, ours = with_devices(pair, [resource_slice("s", 1), rule])
    assert theirs.refusal == ours.refusal != ""


def test_a_partition_that_breaks_a_constraint_keeps_its_counters(pair):
    cards = partitioned("n1", 2, node="n1")
    for number, each in enumerate(cards["spec"]["devices"]):
        each["attributes"]["numa"] = {"int": number % 2}
    constraints = [{"matchAttribute": "gpu.example.com/numa"}]
    claim = resource_claim("c", *[wanted()] * 3, constraints=constraints)
    add(pair, node("n1"), device_class(), cards, claim)
    assert [each.node for each in decisions(pair, pod("p", resourceClaims=claims("c")))] == [
        "",
        "n1",
    ]


def test_the_capacity_of_a_slices_first_device_stands_for_the_others(plane):
    with paired(plane, [{"schedulerName": "tenure"}], shares=True) as pair:
        cards = [shared_card("a", "1Gi"), shared_card("b", "80Gi")]
        add(pair, node("n1"), device_class(), resource_slice("n1", cards, node="n1"))
        add(pair, resource_claim("c", share("2Gi")))
        theirs, ours = decisions(pair, pod("p", resourceClaims=claims("c")))
        assert (theirs.node, ours.node) == ("", "n1")


def test_two_shared_cards_with_one_value_pass_for_distinct(plane):
    with paired(plane, [{"schedulerName": "tenure"}], shares=True) as pair:
        card = shared_card("s", "16Gi") | {"attributes": {"numa": {"int": 0}}}
        slices = (resource_slice(pool, [card], node="n1") for pool in "ab")
        constraints = [{"distinctAttribute": "gpu.example.com/numa"}]
        add(pair, node("n1"), device_class(), *slices)
        add(pair, resource_claim("c", share("7Gi"), share("13Gi"), constraints=constraints))
        theirs, ours = decisions(pair, pod("p", resourceClaims=claims("c")))
        results = pair.store.get("ResourceClaim", "c")["status"]["allocation"]["devices"]["results"]
        assert (theirs.node, sorted(x["pool"] for x in results)) == ("n1", ["a", "b"])
        assert ours.node == ""
