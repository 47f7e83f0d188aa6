"""Workloads beside some of their pods. test_server.py compares them with the real controllers."""

from scheduler import Simulation
from scheduler.manifests import workloads
from scheduler.simulation.load import loader
from tests.builders import node, pod
from tests.manifests.reader import read, stored, workload

GOING = {"deletionTimestamp": "2031-01-01T00:00:00Z"}


def owned(name, kind, owner, *, metadata=None, **fields):
    owners = {"ownerReferences": [{"kind": kind, "name": owner, "controller": True}]}
    return stored(pod(name, node="n1", metadata=owners | (metadata or {}), **fields))


def made(*manifests):
    core, batch = read(node("n1"), node("n2"), *manifests)
    assert batch.errors == []
    return {each.name: each for each in core.pending()}


def test_a_deployment_that_is_scaled_up_adds_pods_with_the_hash_of_those_it_has():
    old = owned("web-abc-x", "ReplicaSet", "web-abc", labels={"pod-template-hash": "abc"})
    (new,) = made(workload("Deployment", "web", replicas=2), old).values()

    assert new.labels == {"app": "web", "pod-template-hash": "abc"}


def test_a_stateful_set_fills_its_ordinals_and_waits_for_one_that_terminates():
    pods = [owned("db-1", "StatefulSet", "db", metadata=GOING)]
    pods += [owned(name, "StatefulSet", "db") for name in ("db-7", "db-8")]

    assert list(made(workload("StatefulSet", "db", replicas=3), *pods)) == ["db-0", "db-2"]


def test_a_job_that_is_about_to_fail_makes_no_pod():
    status = {"conditions": [{"type": "FailureTarget", "status": "True"}]}

    assert made(workload("Job", "once") | {"status": status}) == {}


def test_a_daemon_set_that_is_being_deleted_makes_no_pod():
    assert made(workload("DaemonSet", "agent") | {"metadata": {"name": "agent"} | GOING}) == {}


def test_a_daemon_set_that_names_a_node_makes_one_pod():
    core, _ = read(node("n1"), node("n2"), workload("DaemonSet", "a", pod={"nodeName": "n2"}))

    assert [each.name for each in core.pods()] == ["a-n2"]


def test_in_a_dump_without_classes_a_workload_takes_its_priority_from_its_pods():
    classes = {"priorityClassName": "high", "runtimeClassName": "nvidia"}
    old = owned("agent-x", "DaemonSet", "agent", priority=900, **classes)

    assert made(workload("DaemonSet", "agent", pod=classes), old)["agent-n2"].priority == 900


def test_each_pod_with_a_generated_name_is_a_new_one():
    simulation, manifest = Simulation([node("n1")]), pod(None, metadata={"generateName": "a-"})
    simulation.schedule(manifest)
    simulation.schedule(manifest)

    assert [each.name for each in simulation.pods_on("n1")] == ["a-00001", "a-00002"]


def test_a_workload_leaves_its_name_to_a_pending_pod_that_stands_later_in_the_input():
    first = pod("db-0", labels={"app": "db"})

    assert sorted(made(workload("StatefulSet", "db", replicas=2), first)) == ["db-0", "db-1"]


def test_a_workload_looks_only_at_the_bare_pods_that_have_its_labels(monkeypatch):
    asked = []
    monkeypatch.setattr(workloads, "selects", lambda _, labels: not asked.append(labels["app"]))
    bare = [pod(name, node="n1", labels={"app": name}) for name in "abc"]

    assert made(*bare, *(workload("ReplicaSet", name) for name in "abc")) == {}
    assert asked == ["a", "b", "c"]


def test_the_pods_that_daemon_sets_lack_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(loader, "MOST_REPLICAS", 2)
    nowhere = workload("DaemonSet", "nowhere", pod={"nodeSelector": {"no": "node"}})
    sets = [workload("DaemonSet", name) for name in "abc"]
    served = [owned(f"{name}-x", "DaemonSet", name) for name in "ab"]
    core, batch = read(nowhere, *sets, node("n1"), node("n2"), *served)

    assert [each.name for each in core.pending()] == ["a-n2", "b-n2"]
    assert batch.errors == [
        "objects[3]: DaemonSet c: spec: the workloads would make more than 2 pods"
    ]
