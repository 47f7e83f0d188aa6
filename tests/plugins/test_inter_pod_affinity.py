from tests.builders import HOSTNAME, ZONE, affinity, node, pod, term
from tests.world import GATED, scored, with_args

A, B = {"a": "1"}, {"b": "1"}


def zoned(*zones):
    return [node(f"n{n}", labels={ZONE: zone} if zone else {}) for n, zone in enumerate(zones, 1)]


def namespace(name, **labels):
    return {"kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def test_several_required_terms_must_be_met_by_one_pod(world):
    world.add(node("n1"), pod("A", node="n1", labels=A), pod("B", node="n1", labels=B))
    world.add(pod("P", affinity=affinity(near=[term(HOSTNAME, A), term(HOSTNAME, B)])))
    assert (
        world.message("P") == "0/1 nodes are available: 1 node(s) didn't match pod affinity rules."
    )

    world.change(pod("B", labels=A | B))
    assert world.node_of("P") == "n1"


def test_pods_that_want_only_each_other_can_start_and_then_stay_together(world):
    world.add(*zoned(None, "x", "y"))
    world.add(
        *(pod(f"p{n}", cpu=2, labels=A, affinity=affinity(near=[term(ZONE, A)])) for n in range(3))
    )
    assert world.node_of("p0") == world.node_of("p1") != "n1"
    assert world.node_of("p2") is None


def test_a_pod_may_be_the_first_once_the_last_of_its_kind_has_gone(world):
    world.add(node("full", cpu=1), node("free"), pod("old", cpu=1, node="full", labels=A))
    world.add(pod("P", cpu=2, labels=A, affinity=affinity(near=[term(HOSTNAME, A)])))
    world.delete("old")
    assert world.node_of("P") == "free"


def test_a_standing_pods_anti_affinity_keeps_a_pod_out_until_it_goes(world):
    world.add(*zoned("x", "x"), pod("loner", node="n1", affinity=affinity(far=[term(ZONE, A)])))
    world.add(pod("P", labels=A), pod("elsewhere", labels=A, namespace="other"))
    assert world.message("P").startswith(
        "0/2 nodes are available: 2 node(s) didn't satisfy existing pods anti-affinity rules."
    )
    assert world.node_of("elsewhere")

    world.delete("loner")
    assert world.node_of("P")


def test_relabelling_a_namespace_wakes_a_pod_that_selects_it(world):
    world.add(namespace("db"), node("n1"), pod("db", node="n1", namespace="db", labels=A))
    wish = term(HOSTNAME, A, namespaceSelector={"matchLabels": {"team": "x"}})
    world.add(pod("P", affinity=affinity(near=[wish])))
    assert world.node_of("P") is None

    world.change(namespace("db", team="x"))
    assert world.node_of("P") == "n1"


def test_preemption_takes_the_pod_that_is_shunned_but_only_from_the_same_node(world):
    world.add(*zoned("x", "x"), pod("shunned", node="n2", labels=A), pod("bystander", node="n2"))
    world.add(pod("P", priority=10, affinity=affinity(far=[term(ZONE, A)])))
    assert (world.evicted, world.node_of("P")) == (["shunned"], "n2")


def test_a_nominee_repels_but_does_not_attract(world):
    world.victims_linger = True
    world.add(node("n1"), pod("low", cpu=4, node="n1"))
    world.add(
        pod("nominee", cpu=1, priority=10, labels=A, affinity=affinity(far=[term(HOSTNAME, B)]))
    )
    world.add(pod("foe", labels=B), pod("friend", affinity=affinity(near=[term(HOSTNAME, A)])))
    assert (world.node_of("foe"), world.node_of("friend")) == (None, None)

    world.delete("low")
    assert (world.node_of("foe"), world.node_of("friend")) == (None, "n1")


def test_the_wishes_of_both_sides_are_summed_over_domains():
    cluster = (
        *zoned("x", "x", "y", None),
        pod("liked", node="n1", labels=A),
        pod("hostile", node="n3", affinity=affinity(far=[term(ZONE, B, weight=20)])),
        pod("clingy", node="n2", affinity=affinity(near=[term(HOSTNAME, B)])),
    )
    arriving = pod("P", labels=B, affinity=affinity(near=[term(ZONE, A, weight=30)]), **GATED)
    config = with_args("InterPodAffinity", hardPodAffinityWeight=50)
    assert scored("InterPodAffinity", *cluster, arriving, config=config) == [100, 200, 0, 40]

    config = with_args("InterPodAffinity", ignorePreferredTermsOfExistingPods=True)
    assert scored("InterPodAffinity", *cluster, pod("P", labels=B, **GATED), config=config) is None
