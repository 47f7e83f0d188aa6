"""What is said of a mistake, and what becomes of the rest."""

import pytest
import yaml

from scheduler import InputError, Simulation
from tests.builders import (
    REQUIRED,
    container,
    disruption_budget,
    node,
    pod,
    resource_claim,
    storage_class,
    volume_claim,
    wanted,
)
from tests.manifests.reader import read, simulate, stored, workload


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


ERRORS = {
    "requests.memory: '1GB' is not a quantity, such as 500m, 2 or 4Gi": pod("a", memory="1GB"),
    "nodeSelector.gpu: expected a string, got true or false; put it in quotes": pod(
        "a", nodeSelector={"gpu": True}
    ),
    'unknown PriorityClass "high"; add it to the input': pod("a", priority_class="high"),
    "tolerations[0]: needs a key, or the operator Exists": pod("a", tolerations=[{"value": "x"}]),
    "nodeSelectorTerms: is required": pod("a", affinity=requiring()),
    'did you mean "Always"?': pod("a", initContainers=[container(restartPolicy="always")]),
    'kind: unknown kind "pod"; did you mean "Pod"?': pod("a") | {"kind": "pod"},
    'did you mean "WaitForFirstConsumer"?': storage_class("a")
    | {"volumeBindingMode": "WaitForConsumer"},
    'is not supported; use "resource.k8s.io/v1"': resource_claim("a")
    | {"apiVersion": "resource.k8s.io/v1beta1"},
    "requests.storage: '1GB' is not a quantity, such as 500m, 2 or 4Gi": volume_claim(
        "a", size="1GB"
    ),
    "apiVersion: expected a string": pod("a") | {"apiVersion": 1},
    "spec: takes minAvailable or maxUnavailable, not both": disruption_budget(
        "a", {}, minAvailable=1, maxUnavailable=1
    ),
    "or a percentage such as 50%": disruption_budget("a", {}, minAvailable="150%"),
    "priority: must be from -2147483648 to 2147483647": stored(pod("a", node="n1", priority=2**70)),
    "spec.template.spec: is required": stored(workload("Job", "a", template={})),
    "expected one of In, NotIn, Exists, DoesNotExist": stored(
        workload("Deployment", "a", selector={"matchExpressions": [{"key": "a", "operator": "Gt"}]})
    ),
}
WARNINGS = {
    'spec: unknown field "nodeSelecter"; did you mean "nodeSelector"?': pod("a", nodeSelecter={}),
    'did you mean "storageClassName"?': volume_claim("a", None, storageClass="fast"),
    'did you mean "selectors"?': resource_claim("a", wanted(selector=[])),
    "it belongs in a pod's spec": workload("Deployment", "a", tolerations=[]),
    "it belongs under affinity": pod("a", nodeAffinity={}),
    "name: an API server takes only a-z, 0-9, - and . here": node("n1 "),
    "did you mean 512Mi?": pod("a", memory="512m"),
    "misses the template's labels, which an API server would refuse": workload(
        "Deployment", "a", selector={"matchLabels": {"app": "b"}}
    ),
}


@pytest.mark.parametrize("ending", ERRORS)
def test_a_mistake_is_an_error(ending):
    (error,) = read(ERRORS[ending])[1].errors

    assert error[-len(ending) :] == ending


@pytest.mark.parametrize("ending", WARNINGS)
def test_a_likely_mistake_is_a_warning(ending):
    _, batch = read(WARNINGS[ending])

    assert (batch.errors, [each[-len(ending) :] for each in batch.warnings]) == ([], [ending])


def test_to_replace_an_object_is_a_warning_whatever_its_file_is_called(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, cpu in (("cluster.yaml", 1), ("more.yaml", 2)):
        (tmp_path / name).write_text(yaml.safe_dump(node("n1", cpu=cpu)))

    assert Simulation.from_files("cluster.yaml", "more.yaml").warnings == [
        "more.yaml: document 1 (line 1): Node n1: "
        "replaces the one in cluster.yaml: document 1 (line 1)"
    ]


def test_a_field_may_name_a_node_that_is_too_long_for_a_label():
    field = {"key": "metadata.name", "operator": "In", "values": ["n" * 70]}

    assert read(pod("a", affinity=requiring({"matchFields": [field]})))[1].errors == []


def test_a_bad_object_is_named_and_the_rest_is_simulated():
    found = simulate("-", stdin=yaml.safe_dump_all([pod("bad", cpu=-1), node("n1"), pod("a")]))

    assert (found["placed"], found["status"]) == ({"a": "n1", "bad": None}, 1)
    assert found["said"] == (
        "error: standard input: document 1 (line 1): Pod default/bad: "
        "spec.containers[0].resources.requests.cpu: must not be negative\n"
    )


@pytest.mark.parametrize(
    "fault", [{"cpu": "lots"}, {"scheduler": 5}, {"metadata": {"resourceVersion": 5}}], ids=str
)
def test_a_bad_standing_pod_fills_its_node(fault):
    simulation = Simulation([node("n1"), pod("bad", node="n1", **fault)], skip_invalid=True)

    assert list(simulation.schedule(pod("a")).pending) == ["default/a"]


def test_the_library_adds_nothing_of_a_batch_with_a_mistake():
    simulation = Simulation()
    with pytest.raises(InputError, match=r"^objects\[1\]: Pod default/bad: spec\.containers\[0\]"):
        simulation.add(node("n1"), pod("bad", cpu="lots"))

    assert simulation.nodes() == []
