import os
import signal

import pytest
import urllib3

from scheduler.config.load import load_config
from scheduler.framework.profile import kinds_read
from scheduler.kube.permissions import needed
from tests.builders import node, pod
from tests.rig import eventually, never

RBAC = "rbac.authorization.k8s.io"
EVERYTHING = needed(kinds_read(load_config().profiles), ("kube-system", "tenure"))
DEFAULTS = {"leaderElection": {"resourceNamespace": "kube-system"}}


def rules(without=None):
    return [
        {"verbs": [each.verb], "apiGroups": [each.group], "resources": [each.resource]}
        for each in EVERYTHING
        if (each.verb, each.resource) != without
    ]


@pytest.fixture
def limited(api, control_plane):
    """The kubeconfig of an account that holds the ClusterRole `limited`."""
    named = {"metadata": {"name": "limited"}}
    api.create(
        {"apiVersion": "v1", "kind": "ServiceAccount"} | named,
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole"} | named,
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "limited"},
            "subjects": [{"kind": "ServiceAccount", "name": "limited", "namespace": "default"}],
        }
        | named,
    )
    return control_plane.kubeconfig_for(
        token=control_plane.kubectl("create", "token", "limited").strip()
    )


def says(scheduler, words):
    def unready():
        assert not scheduler.ready()
        assert any(each["event"] == "started" for each in scheduler.logs)
        reply = scheduler.get("/readyz")
        return reply.status == 503 and words in reply.data.decode()

    eventually(unready, 60)


@pytest.mark.parametrize(
    ("without", "words"),
    [
        (("create", "pods/binding"), "missing permission to create pods/binding\n"),
        (("watch", "priorityclasses"), "grant list and watch on priorityclasses"),
        (("get", "leases"), "cannot use the Lease kube-system/tenure: "),
    ],
)
def test_it_is_not_ready_while_a_permission_is_missing(api, tenure, limited, see, without, words):
    api.patch("ClusterRole", "limited", {"rules": rules(without)})
    scheduler = tenure(DEFAULTS, kubeconfig=limited, wait=False)
    says(scheduler, words)
    assert (scheduler.get("/healthz").status, scheduler.metric("tenure_ready")) == (200, 0)

    api.patch("ClusterRole", "limited", {"rules": rules()})
    scheduler.wait_until_ready()
    api.create(node("n1"), pod("p"))
    assert see.node_of("p") == "n1"


def test_a_permission_that_is_taken_away_is_noticed_at_its_next_use(api, tenure, limited):
    api.patch("ClusterRole", "limited", {"rules": rules()})
    scheduler = tenure(DEFAULTS, kubeconfig=limited)
    api.patch("ClusterRole", "limited", {"rules": rules(("patch", "pods/status"))})
    eventually(lambda: api.create(pod(f"p{len(api.list('Pod'))}")) and not scheduler.ready())
    says(scheduler, "missing permission to patch pods/status")


def test_it_is_not_ready_before_the_first_list(tenure, proxy):
    slow = proxy.hold("GET", "/api/v1/pods")
    scheduler = tenure(kubeconfig=proxy.kubeconfig, wait=False)
    says(scheduler, "pods have not been listed yet")
    slow.release()
    scheduler.wait_until_ready()


def test_without_its_api_server_it_is_alive_but_not_ready(control_plane, tenure):
    scheduler = tenure()
    control_plane.kill_apiserver()
    says(scheduler, "cannot follow pods")
    never(lambda: scheduler.get("/healthz").status != 200, 1)
    control_plane.start_apiserver()
    scheduler.wait_until_ready()


def test_a_loop_that_is_stuck_does_not_answer_its_probe(tenure):
    scheduler = tenure()
    os.kill(scheduler.pid, signal.SIGSTOP)
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        urllib3.request("GET", f"http://{scheduler.address}/healthz", retries=False, timeout=1)


def test_a_pod_that_cannot_be_decoded_is_reported_and_fills_its_node(api, tenure, see):
    api.create(node("n1"), pod("odd", node="n1"))
    # The server stores the year 0, for which Python has no date.
    api.patch("Pod", "odd", {"status": {"startTime": "0000-06-01T00:00:00Z"}}, subresource="status")
    scheduler = tenure()
    api.create(pod("p"))
    see.waits(
        "p",
        "0/1 nodes are available: 1 Too many pods. "
        "Evicting pods of lower priority would not make room.",
    )
    assert any(
        "Pod default/odd cannot be read" in each.get("problem", "") for each in scheduler.logs
    )

    api.delete("Pod", "odd", grace=0)
    assert see.node_of("p") == "n1"
