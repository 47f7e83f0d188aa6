import pytest

from tests.builders import pod, priority_class
from tests.rig.chart import CHART, helm

CONFIG = """apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {resourceNamespace: default}
profiles:
  - schedulerName: batch
    plugins: {postFilter: {enabled: [{name: DefaultPreemption}]}}
"""


@pytest.fixture
def doctor(command):
    def examine(*args, **options):
        code, text = command("doctor", *args, **options)
        return code, text.splitlines()

    return examine


def installed(config):
    labels = {"app.kubernetes.io/name": "tenure"}
    spec = pod("x", volumes=[{"name": "config", "configMap": {"name": "batch"}}])["spec"]
    template = {"metadata": {"labels": labels}, "spec": spec | {"serviceAccountName": "batch"}}
    metadata = {"name": "batch", "labels": labels}
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {"config.yaml": config},
        },
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        },
    ]


def test_a_sound_cluster_passes_and_the_leader_is_named(api, control_plane, tenure, doctor):
    api.create(priority_class("training", 10, minimum=100, seconds=60))
    election = {"leaderElect": True, "resourceNamespace": "kube-system", "resourceName": "tenure"}
    tenure({"leaderElection": election}, kubeconfig=control_plane.kubeconfig)
    holder = api.get("Lease", "tenure", "kube-system")["spec"]["holderIdentity"]

    assert doctor("--scheduler-name", "tenure") == (
        0,
        [
            "ok       Your user has every permission that tenure needs.",
            f"ok       {holder} leads for tenure.",
            "ok       Sound toleration policies: training.",
            "ok       Every pending pod seems to have a scheduler.",
        ],
    )


def test_each_problem_of_an_installation_comes_with_its_mend(api, doctor):
    api.create(*installed(CONFIG), pod("typo", scheduler="bacth"), pod("red", scheduler="\x1b[31m"))
    api.create(
        priority_class("good", 1, minimum=100, seconds=60), priority_class("bad", 2, seconds="1h")
    )
    code, lines = doctor()
    text = "\n".join(lines)

    assert code == 1
    assert "ok       Deployment default/batch serves batch." in lines
    assert "problem  Service account default/batch cannot list nodes, watch nodes," in text
    assert "problem  Nobody leads for batch: the Lease default/batch does not exist." in lines
    assert "must be a decimal 64-bit integer, not '1h'" in text
    assert "problem  The profile batch ignores every toleration policy." in lines
    assert lines[-2:] == [
        "problem  Nobody seems to serve the scheduler name 'bacth'. "
        "Pods waiting for it: 1, the oldest default/typo.",
        "         Did you mean 'batch'? Correct spec.schedulerName and create them again.",
    ]
    assert "\x1b" not in text


def test_a_shadow_needs_neither_a_lease_nor_to_write(control_plane, doctor):
    values = {"image": {"repository": "tenure"}, "shadow": True, "replicaCount": 0}
    notes = helm("install", "tenure", CHART, plane=control_plane, values=values)

    assert "It writes nothing" in notes
    assert doctor() == (
        0,
        [
            "ok       Deployment default/tenure shadows tenure.",
            "ok       Service account default/tenure has every permission that tenure needs.",
            "ok       Sound toleration policies: none.",
            "ok       Every pending pod seems to have a scheduler.",
        ],
    )


def test_an_installed_config_that_does_not_load_is_named(api, doctor):
    api.create(*installed(CONFIG.replace("profiles", "profile")))
    code, lines = doctor()

    assert code == 1
    assert "problem  Deployment default/batch cannot start." in lines
    assert any(line.strip().startswith("ConfigMap default/batch: ") for line in lines)


def test_a_check_that_the_user_may_not_make_is_unknown_and_the_rest_go_on(control_plane, doctor):
    token = control_plane.kubectl("create", "token", "default").strip()
    code, lines = doctor(kubeconfig=control_plane.kubeconfig_for(token=token))

    assert code == 1
    assert [line.split(":")[0] for line in lines if line.startswith("unknown")] == [
        f"unknown  Cannot check {what}" for what in ("installations", "policies", "pending pods")
    ]
    assert 'cannot list resource "pods"' in lines[-1]
