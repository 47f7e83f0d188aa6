"""The rig itself: a fault that is not injected would let a test pass for nothing."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.builders import disruption_budget, node, pod, priority_class
from tests.rig import SLOW_TO_STOP, Api, ApiError, KubeScheduler, eventually, never, runs_for
from tests.rig.api import Unreachable


def workload(api_version, kind, name, template, **spec):
    template = {"metadata": template["metadata"], "spec": template["spec"]}
    metadata, spec = {"name": name}, {"template": template, **spec}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def phase(api, name):
    return api.get("Pod", name)["status"]["phase"]


@pytest.fixture
def proxied(control_plane, proxy):
    return Api(proxy.url, control_plane.ca_file, control_plane.token)


def test_jobs_deployments_and_budgets_behave(control_plane, api, kubelets):
    step = pod("step", annotations=runs_for(0), restartPolicy="Never")
    labels = {"app": "web"}
    web = pod("web", labels=labels)
    api.create(
        node("n1"),
        workload("batch/v1", "Job", "steps", step, completions=2),
        workload("apps/v1", "Deployment", "web", web, replicas=3, selector={"matchLabels": labels}),
        disruption_budget("web", labels, minAvailable=2),
    )

    with KubeScheduler(control_plane, {"profiles": [{"schedulerName": "tenure"}]}):
        eventually(lambda: api.get("Job", "steps")["status"].get("succeeded") == 2)
        eventually(lambda: api.get("Deployment", "web")["status"].get("readyReplicas") == 3)
        eventually(lambda: api.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])

        name = api.list("Pod", labelSelector="app=web")[0]["metadata"]["name"]
        assert api.condition(name, "PodScheduled")["status"] == "True"
        assert "n1" in eventually(lambda: api.events(name, "Scheduled"))[0]["note"]


def test_pods_finish_and_stop_when_told(api, kubelets):
    api.create(pod("done", node="n1"), pod("slow", node="n1", annotations=SLOW_TO_STOP))
    eventually(lambda: phase(api, "slow") == "Running")

    kubelets.finish("done")
    api.delete("Pod", "slow")
    never(lambda: (phase(api, "done"), phase(api, "slow")) != ("Succeeded", "Running"), 0.5)

    kubelets.release("slow")
    eventually(lambda: api.get("Pod", "slow") is None)


def test_a_sweep_leaves_nothing_behind(control_plane, api, sweeper):
    control_plane.kubectl("create", "namespace", "team")
    stuck = pod("stuck", namespace="team", node="n1", metadata={"finalizers": ["a.test/b"]})
    api.create(priority_class("batch", 10), stuck, pod("plain", priority_class="batch"))
    api.create_many(node(f"n{i}") for i in range(20))

    sweeper.sweep()

    assert api.list("Pod", None) == api.list("Node") == []
    assert api.get("Namespace", "team") is api.get("PriorityClass", "batch") is None


def test_history_is_gone_after_compaction_and_a_restart(control_plane, api, kubelets):
    version = api.version("Node")
    api.create(node("n1"))

    control_plane.compact_etcd()
    control_plane.restart_apiserver()

    with pytest.raises(ApiError, match="410"):
        list(api.watch("Node", version, 1))
    api.create(pod("after", node="n1"))
    eventually(lambda: phase(api, "after") == "Running")


def test_proxy_refuses_drops_and_holds(api, proxy, proxied):
    proxy.answer("POST", "/nodes$", 429, retry_after=1)
    proxy.drop_reply("POST", "/nodes$")
    held = proxy.hold("POST", "/nodes$")

    with pytest.raises(ApiError, match="429"):
        proxied.create(node("refused"))
    with pytest.raises(Unreachable):
        proxied.create(node("dropped"))
    with ThreadPoolExecutor() as background:
        background.submit(proxied.create, node("held"))
        assert held.wait().body["metadata"]["name"] == "held"
        never(lambda: api.get("Node", "held"), 0.3)
        held.release()

    assert [each["metadata"]["name"] for each in api.list("Node")] == ["dropped", "held"]
    assert [request.code for request in proxy.seen("POST")] == [429, 201, 201]


def test_proxy_splits_silences_and_cuts_a_watch(api, proxy, proxied):
    proxy.split_characters()
    watch = proxied.watch("Node", api.version("Node"), 30)
    api.create(node("n1", annotations={"note": "é€"}))
    assert next(watch)[1]["metadata"]["annotations"] == {"note": "é€"}

    proxy.silence_watches("/nodes")
    api.create(node("n2"))
    with ThreadPoolExecutor() as background:
        reading = background.submit(next, watch)
        never(reading.done, 0.3)
        with proxy.gap("/nodes"):
            assert isinstance(reading.exception(5), Unreachable)
            reading = background.submit(next, proxied.watch("Node", api.version("Node"), 30))
            api.create(node("n3"))
            never(reading.done, 0.3)
        assert reading.result(5)[1]["metadata"]["name"] == "n3"


def test_children_and_their_files_go_when_the_parent_is_killed():
    script = """
from tests.rig.process import Process, scratch
with scratch() as folder:
    child = Process(["sleep", "60"], folder / "log")
    print(child.pid, folder, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], cwd=root, **pipes) as parent:
        pid, folder = parent.stdout.readline().split()
        assert Path(f"/proc/{pid}/cwd").exists()
        parent.kill()

    # A zombie has no working directory.
    eventually(lambda: not Path(f"/proc/{pid}/cwd").exists() and not Path(folder).exists())
