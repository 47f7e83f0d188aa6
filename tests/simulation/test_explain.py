import pytest

from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    container,
    gang,
    node,
    pod,
    priority_class,
    spread,
    taint,
    term,
)
from tests.simulation.commands import NOW, explain, invoke, written

WEB = {"app": "web"}
HIGH = priority_class("high", 9)
URGENT = pod("p", cpu=4, priority_class="high")
A, ZONED = node("a"), node("a", labels={ZONE: "z"})
APART = {"affinity": affinity(far=[term(HOSTNAME, WEB)])}
NEAR = pod("p", affinity=affinity(near=[term(ZONE, WEB)]))
PORT = {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}
SPREAD = pod("p", labels=WEB, topologySpreadConstraints=[spread(ZONE, WEB)])
CLOSED = node("b", pods=0, labels={ZONE: "y"}, unschedulable=True)
ON_A = pod("q", node="a", labels=WEB)


def answer(found):
    return found["answer"], found["node"], found["startsAt"]


def old(**fields):
    return pod("old", cpu=4, node="a", **fields)


def test_a_pod_that_fits_is_told_where_with_scores_and_reasons():
    found = explain([A, node("b", cpu=8), node("c", cpu=1), pod("p", cpu=2, memory="8Gi")])

    assert (found["summary"], found["notes"]) == ("Fits now, on b.", [])
    assert [(x["name"], x["fits"], x["reasons"], x["score"]) for x in found["nodes"]] == [
        ("a", True, [], 449),
        ("b", True, [], 475),
        ("c", False, ["Insufficient cpu"], None),
    ]


def test_a_pod_is_told_if_those_ahead_would_take_its_room():
    objects = [A, pod("first", cpu=3), pod("p", cpu=3), pod("small", cpu=1)]
    assert explain(objects)["notes"] == [
        "But pending pods that are ahead of it would take that room first."
    ]
    assert explain(objects, "first")["notes"] == explain(objects, "small")["notes"] == []


def test_a_preemptor_is_told_its_victims():
    found = explain([A, HIGH, old(), URGENT])
    assert found["summary"] == "Starts now on a, by evicting 1 pod."
    assert found["victims"] == [
        {"namespace": "default", "name": "old", "node": "a", "priority": 0, "evictableFrom": None}
    ]


@pytest.mark.parametrize(
    ("seconds", "expected", "until"),
    [
        (600, ("waits", "a", "2030-01-01T12:10:00Z"), "2030-01-01T12:10:00Z"),
        (-1, ("never", None, None), "never"),
    ],
)
def test_it_is_told_who_is_protected_until_when(seconds, expected, until):
    batch = priority_class("batch", 1, minimum=1000, seconds=seconds)
    found = explain([A, HIGH, batch, old(priority_class="batch"), URGENT])
    assert answer(found) == expected
    assert [(x["name"], x["evictableFrom"]) for x in found["victims"]] == [("old", until)]


def test_it_starts_when_a_terminating_pod_of_its_own_rank_has_gone():
    leaving = old(metadata={"deletionTimestamp": "2030-01-01T12:00:30Z"})
    assert answer(explain([A, leaving, pod("p", cpu=4)])) == ("waits", "a", "2030-01-01T12:00:30Z")


def test_gated_bound_and_hopeless_pods_are_told_so():
    assert explain([A, pod("p", schedulingGates=[{"name": "quota"}])])["answer"] == "gated"
    assert answer(explain([A, pod("p", node="a")])) == ("bound", "a", None)
    assert explain([pod("p")])["summary"] == "Never, as the cluster stands."


# The cluster, the cause's detail and the change on node a, and the cluster with that change made.
REMEDIES = {
    "cpu": (
        [A, pod("q", cpu=3, node="a"), pod("p", cpu=2)],
        ("the pod asks for 2", "1 more cpu (1 of 4 is free)"),
        [node("a", cpu=5), pod("q", cpu=3, node="a"), pod("p", cpu=2)],
    ),
    "too small": (
        [A, pod("q", cpu=3, node="a"), pod("p", cpu=6)],
        ("the pod asks for 6", "5 more cpu (it has only 4 in all)"),
        [node("a", cpu=9), pod("q", cpu=3, node="a"), pod("p", cpu=6)],
    ),
    "odd memory": (
        [node("a", memory="1Gi"), pod("p", memory=3 * 2**30 + 1)],
        ("the pod asks for 3072Mi", "2049Mi more memory (it has only 1Gi in all)"),
        [node("a", memory="3073Mi"), pod("p", memory=3 * 2**30 + 1)],
    ),
    "gpu": (
        [A, pod("p", gpu=1)],
        ("the pod asks for 1", "1 more nvidia.com/gpu (it has none)"),
        [node("a", gpu=1), pod("p", gpu=1)],
    ),
    "slots": (
        [node("a", pods=1), ON_A, pod("p")],
        ("", "1 more pod slot (it has 1)"),
        [node("a", pods=2), ON_A, pod("p")],
    ),
    "taint": (
        [
            node("a", taints=[taint("pool", "x"), taint("soft", effect="PreferNoSchedule")]),
            pod("p"),
        ],
        ("pool=x:NoSchedule", "a toleration of pool=x:NoSchedule"),
        [node("a", taints=[taint("pool", "x")]), pod("p", tolerations=[taint("pool", "x")])],
    ),
    "cordon": (
        [
            node("a", unschedulable=True, taints=[taint("node.kubernetes.io/unschedulable")]),
            pod("p"),
        ],
        ("", "to be uncordoned"),
        [A, pod("p")],
    ),
    "selector": (
        [A, pod("p", nodeSelector={HOSTNAME: "a", ZONE: "z"})],
        (f"{ZONE}=z", f"to match {ZONE}=z"),
        [ZONED, pod("p", nodeSelector={HOSTNAME: "a", ZONE: "z"})],
    ),
    "port": (
        [A, pod("q", node="a", **PORT), pod("p", **PORT)],
        ("80/TCP", "the host port that default/q holds"),
        [A, pod("p", **PORT)],
    ),
    "affinity": (
        [ZONED, NEAR],
        (f"app=web by {ZONE}", f"a pod that matches app=web in the same {ZONE}"),
        [ZONED, ON_A, NEAR],
    ),
    "affinity without the label": (
        [A, NEAR],
        (
            f"app=web by {ZONE}",
            f"the label {ZONE}, and a pod that matches app=web in the same {ZONE}",
        ),
        [ZONED, ON_A, NEAR],
    ),
    "anti-affinity": (
        [A, ON_A, pod("p", **APART)],
        (f"by {HOSTNAME}", "default/q to leave a"),
        [A, pod("p", **APART)],
    ),
    "another's anti-affinity": (
        [A, pod("q", node="a", **APART), pod("p", labels=WEB)],
        (f"by {HOSTNAME}", "default/q to leave a"),
        [A, pod("p", labels=WEB)],
    ),
    "skew": (
        [ZONED, CLOSED, ON_A, SPREAD],
        (
            f"pods app=web by {ZONE}, maxSkew 1",
            "1 fewer of those pods in z (it has 1, and the emptiest counts as 0)",
        ),
        [ZONED, CLOSED, SPREAD],
    ),
    "spread without the label": ([A, SPREAD], (ZONE, f"the label {ZONE}"), [ZONED, SPREAD]),
}


@pytest.mark.parametrize(("before", "told", "after"), REMEDIES.values(), ids=REMEDIES)
def test_the_change_that_is_suggested_makes_it_fit(before, told, after):
    found, (detail, change) = explain(before), told

    assert found["answer"] == "never"
    assert detail in [each["detail"] for each in found["causes"] if each["nodes"] == ["a"]]
    assert found["nearest"][0] == {"node": "a", "changes": [change]}
    assert answer(explain(after)) == ("fits", "a", None)


def test_the_nearest_miss_comes_first():
    nodes = [node("a", cpu=7, taints=[taint("x")]), node("b", cpu=2), node("c", cpu=7)]
    assert [x["node"] for x in explain([*nodes, pod("p", cpu=8)])["nearest"]] == ["c", "b", "a"]


@pytest.mark.parametrize(
    ("members", "expected", "words"),
    [
        (gang("g", 2, cpu=2), "fits", "PodGroup default/g: 2 members fit together."),
        (gang("g", 3, cpu=2), "never", "PodGroup default/g: 2 of 3 fit"),
        (gang("g", 3)[:2], "never", "PodGroup default/g has 1 of 3 members."),
        (gang("g", 3)[1:], "never", "PodGroup default/g does not exist."),
    ],
)
def test_a_member_is_told_of_its_gang(members, expected, words):
    found = explain([A, *members], "g-0")
    assert (found["answer"], found["gang"][: len(words)]) == (expected, words)


@pytest.mark.parametrize(("fields", "copies"), [({}, 8), (APART, 2), ({"gpu": 1}, 0)])
def test_a_pod_that_is_not_submitted_is_told_how_many_copies_fit(tmp_path, fields, copies):
    path = written(tmp_path, pod("p", cpu=1, labels=WEB, **fields))
    assert explain([A, node("b")], "-f", path)["copies"] == copies


def test_a_misspelt_scheduler_name_is_pointed_out():
    assert explain([A, pod("p", scheduler="tenrue")])["notes"] == [
        'No scheduler named "tenrue" seems to run, and without one nothing binds it. '
        'Is it misspelt for "tenure"?'
    ]


def test_hostile_text_stays_text():
    objects = [node("a", taints=[taint("[red]\x1b[2J\n\u202e")]), pod("p", scheduler="\x1b]0;x\a")]
    for args in (["explain", "p", "--from"], ["explain", "p", "-ojson", "--from"], ["simulate"]):
        result = invoke(*args, "-", objects=objects)
        assert result.exit_code == 0
        assert not set(result.output) & set("\x1b\a\u202e")
    assert r"[red]\x1b[2J\n\u202e" in invoke("explain", "p", "--from=-", objects=objects).output


def test_a_pod_that_is_absent_or_finished_is_an_error():
    group, member = gang("g", 1)
    objects = [A, group, member | {"status": {"phase": "Failed"}}]
    for name in ("g-0", "absent"):
        result = invoke("explain", f"pod/{name}", "--from=-", "--now", NOW, objects=objects)
        assert (result.exit_code, result.stderr) == (
            1,
            f"tenure: there is no pending or running pod default/{name}\n",
        )
    assert invoke("explain").exit_code == 2


def test_a_workload_that_has_all_its_pods_is_asked_about_one_more(tmp_path):
    template = {"metadata": {"labels": WEB}, "spec": pod("", cpu=1)["spec"]}
    spec = {"selector": {"matchLabels": WEB}, "template": template}
    web = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web"}, "spec": spec}
    found = explain([A, pod("web-0", cpu=1, node="a", labels=WEB)], "-f", written(tmp_path, web))

    assert (found["name"], found["answer"], found["copies"]) == ("web-1", "fits", 3)


def test_it_notes_a_preferred_topology_that_no_node_has():
    found = explain([A, *gang("g", 2, annotations={"tenure/topology-preferred": "rak"})], "g-0")
    assert [x for x in found["notes"] if x.startswith("Its preference is ignored")]
