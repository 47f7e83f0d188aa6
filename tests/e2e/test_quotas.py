"""Teams on a real API server."""

import json
import random
import time
from collections import Counter

import pytest

from tests.builders import gang, member, node, pod, pod_group, priority_class, quota
from tests.e2e.onlooker import PATIENCE
from tests.quota.histories import GPU, Teams
from tests.rig import eventually
from tests.rig.chart import pod_group_crd, quota_crd
from tests.rig.kubelets import SLOW_TO_STOP

FAST_ELECTION = {
    "leaderElection": {"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "0.5s"}
}


@pytest.fixture
def teams(api):
    api.create(
        *({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": x}} for x in "abcx")
    )


def bound(api):
    pods = api.list("Pod", namespace=None)
    return {x["metadata"]["name"]: x for x in pods if "nodeName" in x["spec"]}


def test_a_share_comes_back_though_the_leader_dies_in_the_middle(
    api, teams, kubelets, tenure, command
):
    first = tenure(FAST_ELECTION)
    api.create(quota_crd(), pod_group_crd(), node("n1", gpu=8), node("n2", gpu=8))
    api.create(priority_class("high", 9, minimum=100, seconds=2), quota("a", 16), quota("b", 0, 16))
    # No restart is needed for the new kinds.
    eventually(lambda: first.metric("tenure_quota_min", quota="a/a") == 16, PATIENCE)
    lent = {"gpu": 8, "namespace": "b", "priority_class": "high", "annotations": SLOW_TO_STOP}
    api.create(*gang("theirs", 2, **lent))
    eventually(
        lambda: api.get("ElasticQuota", "b", "b").get("status") == {"used": {GPU: "16"}}, PATIENCE
    )
    assert "tenure/borrowed" in eventually(
        lambda: api.get("ElasticQuota", "b", "b")["metadata"].get("annotations")
    )
    shown = json.loads(command("quota", "-ojson")[1])["quotas"]
    assert [(x["borrowed"][GPU], x["lent"][GPU]) for x in shown] == [(0, 16), (16, 0)]

    tenure(FAST_ELECTION)
    api.create(*gang("mine", 2, gpu=8, namespace="a"))
    (event,) = eventually(lambda: api.events("theirs-0", "Preempted", "b"), PATIENCE)
    assert "guaranteed to another team" in event["note"]
    first.kill()
    api.create(pod("again", **lent))
    eventually(lambda: api.condition("again", "PodScheduled", "b"), PATIENCE)
    for name in ("theirs-0", "theirs-1"):
        kubelets.release(name, "b")
    eventually(lambda: bound(api).keys() == {"mine-0", "mine-1"}, PATIENCE)


def test_mistakes_draw_events_and_the_doctor_names_them(api, teams, tenure, command):
    api.create(quota_crd(), pod_group_crd(), node("n1", gpu=8))
    api.create(quota("a", 6), quota("b", 6, parent="gone"), pod("p", gpu=1, namespace="b"))
    limit = {"hard": {"requests.nvidia.com/gpu": "10"}}
    metadata = {"name": "cap", "namespace": "a"}
    api.create(
        pod_group("g", 3, namespace="a"), *(member("g", i, gpu=4, namespace="a") for i in (0, 1))
    )
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": limit})
    used = {"used": {"requests.nvidia.com/gpu": "8"}}
    api.patch("ResourceQuota", "cap", {"status": limit | used}, "a", subresource="status")
    tenure()
    (event,) = eventually(lambda: api.events("b", "InvalidQuota", "b"), PATIENCE)
    assert event["note"].startswith("tenure/parent: 'gone' is not")
    assert (
        eventually(lambda: api.condition("p", "PodScheduled", "b"))["reason"] == "WaitingForQuota"
    )
    code, text = command("doctor")
    text = " ".join(text.split())
    assert (code, "ElasticQuota b/b: tenure/parent" in text) == (1, True)
    assert "sum to 12 nvidia.com/gpu, and the schedulable nodes have 8" in text
    assert "PodGroup a/g lacks 1 of its pods, which the ResourceQuota cap forbids" in text
    assert '"tenure/parent":"gone"' in command("snapshot")[1]


@pytest.mark.full
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_histories_with_the_leader_killed_at_an_eviction(api, teams, kubelets, tenure, seed):
    model = Teams(random.Random(seed), toleration=2)
    jobs, evicted, replicas = {}, Counter(), [tenure(FAST_ELECTION)]
    api.create(quota_crd(), pod_group_crd(), *model.manifests())
    eventually(lambda: replicas[0].metric("tenure_quota_min", quota="c/c") is not None, PATIENCE)

    def submit(job):
        jobs[job.name] = job._replace(deadline=None)
        api.create(*jobs[job.name].manifests())

    def look(before):
        """As the jobs' controllers, which start a victim afresh. Returns the jobs that run."""
        pods = {x["metadata"]["name"]: x for x in api.list("Pod", namespace=None)}
        there = {k: x for k, x in pods.items() if "deletionTimestamp" not in x["metadata"]}
        whole = [x for x in jobs.values() if all(name in there for name in x.pods)]
        running = [x for x in whole if all("nodeName" in there[name]["spec"] for name in x.pods)]
        assert model.over_max(running) == []
        for job in [x for x in jobs.values() if x not in whole]:
            # Nothing of its own team, running or waiting, could have cost it its guarantee.
            own = sum(x.size for x in jobs.values() if x.team == job.team)
            assert job not in before or own > model.min[job.team]
            evicted[job.team] += 1
            if len(replicas) < 3:
                replicas[-1].kill()
                replicas.append(tenure(FAST_ELECTION))
            for name in filter(pods.__contains__, jobs.pop(job.name).pods):
                api.delete("Pod", name, job.team, grace=0)
            submit(model.again(job))
        return running

    running = []
    for step in range(30):
        submit(model.job("xxc" if step < 3 * model.nodes else "aab"))
        time.sleep(0.3)
        running = look(running)
    deadline, quiet_since, count = time.monotonic() + 120, time.monotonic(), evicted.total()
    while time.monotonic() < quiet_since + 10:
        assert time.monotonic() < deadline, "evictions do not stop"
        time.sleep(0.3)
        running = look(running)
        if count != (count := evicted.total()):
            quiet_since = time.monotonic()
    assert (count > 0, len(replicas) > 1) == (True, True)
    taken = Counter()
    for name, each in bound(api).items():
        job = jobs[name[:4]]
        taken[each["spec"]["nodeName"]] += job.gpus * (job.team != "x")
    for job in (x for x in jobs.values() if x not in running):
        entitled = sum(x.size for x in jobs.values() if x.team == job.team) <= model.min[job.team]
        assert not (entitled and model.fits_beside(job, taken))
