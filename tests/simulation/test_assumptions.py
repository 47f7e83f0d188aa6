"""A verdict that rests on a missing object says so."""

import json

import pytest

from scheduler import Simulation, replay
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    claim_template,
    claims,
    csi_node,
    device,
    device_class,
    member,
    mounts,
    node,
    pod,
    pod_group,
    priority_class,
    resource_claim,
    resource_slice,
    spread,
    storage_class,
    term,
    volume_claim,
)
from tests.manifests.reader import stored, workload
from tests.simulation.commands import explain, invoke, owned, simulate, written

WEB = {"app": "web"}
OLD = stored(pod("old", cpu=4, node="a", priority_class="batch", priority=1))
URGENT = pod("p", cpu=4, priority=9)
DUMP = [node("a", labels={ZONE: "z"})]
APART = affinity(far=[term(HOSTNAME, WEB, namespaceSelector={"matchLabels": {"team": "x"}})])
ZONAL = affinity(far=[term(ZONE, WEB)])
OTHER = {"namespace": "other", "node": "a"}


def plain(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def verdict(*objects, flags=()):
    result = invoke("simulate", "-", "--fail-on-pending", "-ojson", *flags, objects=objects)
    found = json.loads(result.stdout)["assumptions"]
    return [(x["kind"], x["name"], x["pods"]) for x in found], result.exit_code


# The objects, the one that is missing, and the pod whose fate rests on it.
CASES = {
    "a victim's class": ([OLD, URGENT], priority_class("batch", 1), "old"),
    "a preemptor's class": (
        [pod("old", cpu=4, node="a"), pod("p", cpu=4, priority=9, priority_class="high")],
        priority_class("high", 9),
        "old",
    ),
    "a victim's PodGroup": ([member("g", 0, cpu=4, node="a"), URGENT], pod_group("g", 1), "g-0"),
    "a neighbour's namespace": (
        [pod("web", labels=WEB, **OTHER), pod("p", affinity=APART)],
        plain("Namespace", "other"),
        "p",
    ),
    "its own namespace": (
        [pod("guard", affinity=APART, **OTHER), pod("p", labels=WEB)],
        plain("Namespace", "default"),
        "p",
    ),
    "a workload's RuntimeClass": (
        [
            workload("ReplicaSet", "web", replicas=2, pod={"runtimeClassName": "kata"}),
            stored(pod("web-x", cpu=1, node="a", metadata=owned(name="web"))),
        ],
        plain("RuntimeClass", "kata"),
        "web-0",
    ),
    "the node of a pod that it avoids": (
        [pod("web", labels=WEB, node="b"), pod("p", affinity=ZONAL)],
        node("b"),
        "p",
    ),
    "the node of a pod that avoids it": (
        [pod("guard", affinity=ZONAL, node="b"), pod("p", labels=WEB)],
        node("b"),
        "p",
    ),
    "the node of a pod that it is spread with": (
        [pod("web", labels=WEB, node="b"), pod("p", topologySpreadConstraints=[spread(ZONE, WEB)])],
        node("b"),
        "p",
    ),
    "a claim's class": (
        [volume_claim("c", "fast"), pod("p", volumes=mounts("c"))],
        storage_class("fast", "disk"),
        "p",
    ),
    "a standing pod's volume": (
        [
            *(csi_node("a", 2), storage_class("fast", "disk"), volume_claim("new", "fast")),
            *(pod("old", node="a", volumes=mounts("c")), pod("p", volumes=mounts("new"))),
        ],
        volume_claim("c", "fast"),
        "p",
    ),
    "a standing pod's devices": (
        [
            *(device_class(), resource_slice("a", [device("gpu")], node="a"), claim_template("t")),
            pod("old", node="a", resourceClaims=claims("c")),
            pod("p", resourceClaims=claims(templates=["t"])),
        ],
        resource_claim("c"),
        "p",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_named_and_fails_until_it_is_given(case):
    objects, missing, name = CASES[case]
    key = "/".join(filter(None, map(missing["metadata"].get, ("namespace", "name"))))

    assert verdict(*DUMP, *objects) == ([(missing["kind"], key, [f"default/{name}"])], 3)
    assert verdict(*DUMP, *objects, missing) == ([], 0)


def test_what_is_missing_and_changes_nothing_is_not_named():
    bystanders = [OLD, member("g", 0, node="a"), pod("web", labels=WEB, node="gone")]
    by_name = {"matchLabels": {"kubernetes.io/metadata.name": "default"}}
    apart = affinity(far=[term(HOSTNAME, WEB, namespaceSelector=by_name)])

    assert verdict(*DUMP, *bystanders, pod("p", affinity=apart, scheduler="volcano")) == ([], 0)


def test_a_scheduler_name_that_looks_misspelt_does_not_pass_unless_it_has_bound_a_pod():
    typo, proof = pod("p", scheduler="tenur"), pod("old", node="a", scheduler="tenur")

    assert verdict(*DUMP, typo) == ([("scheduler", "tenur", ["default/p"])], 3)
    assert verdict(*DUMP, typo, proof | {"status": {"phase": "Running"}}) == ([], 0)


@pytest.mark.parametrize("flag", ["--drain=a", "--scale-down"])
def test_a_move_rests_on_the_class_too(flag):
    objects = [node("a", cpu=16), OLD, node("b", cpu=8), pod("large", cpu=4, node="b")]

    assert verdict(*objects, flags=[flag]) == ([("PriorityClass", "batch", ["default/old"])], 3)


def test_a_scale_up_names_the_daemon_sets_that_it_has_to_guess(tmp_path):
    daemon = pod("logs-a", cpu=1, node="a", metadata=owned("DaemonSet", "logs"))
    template = written(tmp_path, node("new", cpu=8))
    (note,) = simulate([*DUMP, daemon, pod("p", cpu=5)], "--scale-up", template)["scaleUp"]["notes"]

    assert note.endswith("without its node affinity: default/logs.")


@pytest.mark.parametrize("mode", [[], ["--replay"]])
def test_the_text_and_the_page_say_so(mode, tmp_path):
    flags = ["--fail-on-pending", "--report", tmp_path / "page.html", *mode]
    brief = pod("p", cpu=4, priority=9, annotations={"tenure/duration": "60"})
    result = invoke("simulate", "-", *flags, objects=[*DUMP, OLD, brief])

    assert result.exit_code == 3
    for text in (result.stdout, (tmp_path / "page.html").read_text()):
        assert "The result rests on 1 assumption." in text
        assert "PriorityClass batch" in text


def test_explain_and_the_library_say_so():
    objects = [*DUMP, OLD, URGENT]
    simulation = Simulation(objects)

    assert [x["name"] for x in explain(objects)["assumptions"]] == ["batch"]
    assert [x.name for x in replay(*objects).assumptions] == ["batch"]
    assert [(x.name, x.pods) for x in simulation.schedule().assumptions] == [
        ("batch", ("default/old",))
    ]
    assert simulation.schedule().assumptions == []


def test_a_check_rests_on_a_namespace_until_that_is_added():
    simulation = Simulation([*DUMP, pod("web", labels=WEB, **OTHER)])
    before = simulation.check(pod("p", affinity=APART), "a")
    labelled = {"name": "other", "labels": {"team": "x"}}
    simulation.add({"kind": "Namespace", "metadata": labelled})
    after = simulation.check(pod("p", affinity=APART), "a")

    assert (before.fits, [x.name for x in before.assumptions]) == (True, ["other"])
    assert (after.fits, after.assumptions) == (False, ())


def test_a_pod_group_that_nobody_joins_is_named():
    objects = [node("a"), pod_group("idle", 2), pod_group("g", 1), member("g", 0)]
    (warning,) = json.loads(invoke("simulate", "-", "-ojson", objects=objects).stdout)["warnings"]
    assert warning.startswith("No pod has joined the PodGroup default/idle. Pods join it with")


def test_explain_has_the_names_that_the_message_leaves_out():
    found = explain([node("a"), pod("secret", cpu=4, **OTHER), URGENT])
    assert "secret" not in found["message"]
    assert any("Waiting for other/secret to terminate" in each for each in found["notes"])
