"""Files as people have them."""

import json
from pathlib import Path

import pytest
import yaml
from kubernetes import client

from scheduler import Simulation
from scheduler.manifests import sources
from tests.builders import node, pod
from tests.manifests.reader import simulate, stored, workload
from tests.rig.chart import CHART, helm

OBJECTS = [node("n1"), pod("a", cpu=1, annotations={"note": "\N{ROCKET}"})]
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump_all(OBJECTS)
NODE = yaml.safe_dump(node("n1")) + "---\n"
FORMS = {
    "json": JSON,
    "json with a bom": JSON.encode("utf-8-sig"),
    "json from powershell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "json from jq": "\n".join(map(json.dumps, OBJECTS)),
    "json documents": "\n---\n".join(json.dumps(x, ensure_ascii=False) for x in OBJECTS),
    "yaml list": yaml.safe_dump(LIST),
    "yaml from powershell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "yaml with gaps": f"\ufeff# Ours\n---\n---\n{YAML}---\n# The end\n",
    "yaml with quoted keys": YAML.replace("apiVersion", '"apiVersion"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_answer(form):
    found = simulate("-", stdin=FORMS[form])

    assert (found["placed"], found["said"], found["status"]) == ({"a": "n1"}, "", 0)


def test_what_helm_prints_is_read_and_the_other_kinds_are_counted():
    chart = helm("template", "t", CHART, "--kube-version=1.31.0", "--set=image.repository=t")
    found = simulate("-", stdin=NODE + chart)

    assert (set(found["placed"].values()), found["said"]) == ({"n1"}, "")
    assert found["skipped"]["ServiceAccount"] == 1


def test_a_folder_is_read_without_its_hidden_and_foreign_files(tmp_path):
    files = {"n.YML": NODE, "in/a.json": json.dumps(pod("a")), ".git/b.yaml": "{", "b.txt": "{"}
    for name, text in (files | {"values.yaml": "replicas: 2", "blank.yaml": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = simulate(tmp_path)

    assert (found["placed"], found["skipped"], found["said"]) == ({"a": "n1"}, {"(none)": 2}, "")


@pytest.mark.parametrize("text", ["", "# Nothing\n---\n"])
def test_an_empty_input_draws_a_warning_and_does_not_pass(text):
    found = simulate("-", stdin=text)

    assert "warning: standard input: is empty\n" in found["said"]
    assert found["status"] == 0
    assert simulate("-", "--fail-on-pending", stdin=text)["status"] == 3


@pytest.mark.parametrize("kind", ["LIST", "List.", "List "])
def test_a_list_whose_kind_is_misspelt_is_not_skipped(kind):
    found = simulate("-", stdin=json.dumps(LIST | {"kind": kind}))

    assert found["said"].endswith(f'kind: "{kind}" has items; did you mean "List"?\n')


def test_a_list_without_items_is_no_mistake():
    empty = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClassList", "items": None}

    assert Simulation([empty]).warnings == []


def test_a_path_that_cannot_be_read_is_named():
    assert simulate("x" * 300)["said"].endswith("xx: cannot be read: File name too long\n")


def test_client_objects_are_read_alone_in_lists_and_inside_dicts():
    def made(name):
        limits = client.V1ResourceRequirements(limits={"cpu": "2"})
        spec = client.V1PodSpec(containers=[client.V1Container(name="main", resources=limits)])
        return client.V1Pod(metadata=client.V1ObjectMeta(name=name), spec=spec)

    mixed = pod("c") | {"spec": made("c").spec}
    outcome = Simulation([node("n1")]).schedule(
        made("a"), client.V1PodList(items=[made("b")]), mixed
    )

    assert (list(outcome.placed), list(outcome.pending)) == (
        ["default/a", "default/b"],
        ["default/c"],
    )


@pytest.mark.parametrize("text", ["12e4567", "12:30", "0x" + "f" * 40])
def test_what_kubernetes_takes_for_text_is_text(text):
    labelled = [node("n1", labels={"a": "BARE"}), pod("a", nodeSelector={"a": "QUOTED"})]
    given = yaml.safe_dump_all(labelled).replace("BARE", text).replace("QUOTED", f'"{text}"')

    assert simulate("-", stdin=given)["placed"] == {"a": "n1"}


def test_an_endless_quantity_is_not_taken_for_zero():
    given = yaml.safe_dump(pod("a", cpu="X")).replace("X", ".inf")

    assert "requests.cpu: '.inf' is not a quantity" in simulate("-", stdin=given)["said"]
    wide = JSON.replace('"cpu": "1"', '"cpu": 1e999').encode("utf-16")
    assert simulate("-", stdin=wide)["placed"] == {"a": None}


def test_a_repeated_key_spoils_one_item_of_a_list_which_then_fills_its_node():
    items = [node("n1"), node("n2"), stored(pod("bad", node="n1")), pod("a"), pod("b")]
    text = yaml.safe_dump(LIST | {"items": items}).replace(
        "nodeName: n1", "nodeName: n1\n    priority: 1"
    )
    found = simulate("-", stdin=text)

    assert (found["placed"], found["status"]) == ({"a": "n2", "b": "n2"}, 1)
    assert "document 1 (line 1): items[2]: Pod default/bad: line " in found["said"]


BOMB = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(12))
BEYOND = {
    "more than 1,000,000 values": BOMB,
    "line 1, column 203: nested more than 200 levels": "a: " + "[" * 201 + "]" * 201,
    "input: nested more than 200 levels": '{"a":' * 10**5,
    "spec.replicas: the workloads would make more than 500,000 pods": json.dumps(
        workload("Deployment", "web", replicas=500_001)
    ),
}


@pytest.mark.parametrize("cause", BEYOND)
def test_input_beyond_a_limit_is_refused(cause):
    found = simulate("-", stdin=BEYOND[cause])

    assert cause in found["said"]
    assert found["status"] == 1


def test_a_file_beyond_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**32 + 1)

    assert simulate(tmp_path / "huge")["said"].endswith("huge: is larger than 4,096 MiB\n")


def test_a_pipe_and_aliases_across_items_are_bounded_too(monkeypatch):
    monkeypatch.setattr(sources, "LIMITS", sources.LIMITS._replace(mebibytes=1, aliased=10))

    assert "is larger than 1 MiB" in simulate("-", stdin="#" * 2**21)["said"]
    assert (
        "for more than 10 values"
        in simulate("-", stdin="items: [&a [1, 2, 3], *a, *a, *a]")["said"]
    )


def test_a_snapshot_of_the_first_release_still_opens():
    found = simulate(Path(__file__).with_name("snapshot.json"))

    assert (found["said"], found["skipped"]) == ("", {})
    assert found["placed"] == {"stuck": None, "urgent": "n1", "agent-n2": "n2"}
    assert [each["name"] for each in found["evictions"]] == ["batch"]
