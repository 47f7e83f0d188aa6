"""Promises, backfill and `tenure queue`, on a real API server."""

import json
import os
import pty
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.builders import batch, node, pod
from tests.rig import eventually
from tests.rig.process import environment
from tests.rig.schedulers import TENURE


def test_a_short_job_is_backfilled_and_a_promise_is_kept_across_a_restart(
    api, kubelets, tenure, see, command, tmp_path
):
    def queue(*args):
        jobs = json.loads(command("queue", "-ojson", *args)[1])["jobs"]
        return [(job["name"], job["cause"], job["startsBy"]) for job in jobs]

    def shorten(name):
        api.patch("Pod", name, {"spec": {"activeDeadlineSeconds": 1}})
        eventually(lambda: api.get("Pod", name)["status"].get("reason") == "DeadlineExceeded")

    first = tenure()
    api.create(node("n1", gpu=8), pod("running", gpu=4, **batch(600)))
    eventually(lambda: api.get("Pod", "running")["status"].get("startTime"))
    api.create(pod("large", gpu=8, **batch(3600)))
    eventually(lambda: api.condition("large", "PodScheduled"))
    ((_, cause, promised),) = queue()
    assert cause == "Holding"
    assert f"It starts by {promised} on n1." in api.condition("large", "PodScheduled")["message"]

    assert first.stop() == 0
    # Creation times are in whole seconds.
    time.sleep(1)
    api.create(pod("long", gpu=2, restartPolicy="Never"), pod("short", gpu=2, **batch(2)))
    second = tenure()
    assert see.node_of("short") == "n1"
    eventually(lambda: api.get("Pod", "short")["status"].get("reason") == "DeadlineExceeded")
    waiting = queue()
    assert (waiting[0], waiting[1][0]) == (("pod/large", "Holding", promised), "pod/long")
    (tmp_path / "snapshot").write_text(command("snapshot")[1])
    assert queue("--from", tmp_path / "snapshot") == waiting
    ahead = json.loads(command("explain", "pod/long", "-ojson")[1])["ahead"]
    assert [(job["name"], job["startsBy"]) for job in ahead] == [("pod/large", promised)]
    eventually(lambda: second.metric("tenure_hold_idle_gpu_seconds_total"))

    shorten("running")
    assert (see.node_of("large"), api.node_of("long")) == ("n1", None)
    assert api.condition("large", "PodScheduled")["lastTransitionTime"] <= promised
    eventually(lambda: second.metric("tenure_job_wait_seconds_count", gpus="8-15") == 1)
    assert second.metric("tenure_hold_slips_total") == 0


@pytest.fixture
def viewer(api, control_plane):
    """The kubeconfig of a user who has the role `view` in the namespace `team`, and no other."""
    kubectl, user = control_plane.kubectl, "system:serviceaccount:team:viewer"
    # The rig runs no controller that would gather the built-in role's rules.
    if not api.get("ClusterRole", "view").get("rules"):
        rules = api.get("ClusterRole", "system:aggregate-to-view")["rules"]
        api.patch("ClusterRole", "view", {"rules": rules})
    kubectl("create", "namespace", "team")
    kubectl("create", "serviceaccount", "viewer", "-nteam")
    kubectl("create", "rolebinding", "viewer", "--clusterrole=view", f"--user={user}", "-nteam")
    token = kubectl("create", "token", "viewer", "-nteam").strip()
    return control_plane.kubeconfig_for(token=token)


def test_the_right_to_view_one_namespace_is_enough(api, tenure, command, viewer):
    tenure()
    api.create(node("n1"), pod("secret", cpu=9), pod("fits", namespace="team"))
    api.create(pod("p", cpu=9, namespace="team"), pod("theirs", namespace="team", scheduler=None))
    eventually(lambda: api.node_of("fits", "team") and api.condition("p", "PodScheduled", "team"))

    code, text = command("queue", "-n", "team", kubeconfig=viewer)
    _, row, note = text.splitlines()
    assert (code, row.split()[:3], row.split()[-2]) == (0, ["1", "team", "pod/p"], "NoNode")
    assert note.startswith("Positions count only the jobs in the namespace team.")
    for more in ([], ["--watch"]):
        code, text = command("queue", "-A", *more, kubeconfig=viewer)
        assert (code, "is forbidden" in text, text.count("\n")) == (1, True, 0)


@contextmanager
def watching(kubeconfig, *args, stdout=subprocess.PIPE):
    line = [TENURE, "queue", "--watch", "-n", "team", "--kubeconfig", kubeconfig, *args]
    with subprocess.Popen(line, env=environment(), stdout=stdout, stderr=subprocess.PIPE) as it:
        try:
            yield it
        finally:
            it.kill()


def test_a_watch_prints_each_change_to_a_pipe_and_ends_when_that_closes(api, viewer):
    with watching(viewer, "-ojson") as watch:

        def names():
            return [job["name"] for job in json.loads(watch.stdout.readline())["jobs"]]

        assert names() == []
        api.create(pod("elsewhere"), pod("p", namespace="team"))
        assert names() == ["pod/p"]
        binding = {"metadata": {"name": "p"}, "target": {"name": "n1"}}
        api.request("POST", api.path("Pod", "p", "team", "binding"), binding)
        assert names() == []

        watch.stdout.close()
        api.create(pod("q", namespace="team"))
        watch.wait(60)
        assert watch.stderr.read() == b""


def test_a_watch_draws_over_a_terminal(api, viewer):
    api.create(pod("p", namespace="team"))
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb") as screen, watching(viewer, stdout=theirs):
        os.close(theirs)
        frames = [[screen.readline() for _ in range(4)] for _ in range(2)]
        assert [(x[0][:3], b"pod/p" in x[2]) for x in frames] == [(b"\x1b[H", True)] * 2
