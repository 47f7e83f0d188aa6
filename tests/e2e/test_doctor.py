import pytest

from tests.builders import REQUIRED, node, pod, priority_class, taint
from tests.gangs.operators import volcano_pod
from tests.rig import eventually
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
        priority_class("good", 1, minimum=100, seconds=60), priority_class("bad", 2, seconds="1 hr")
    )
    code, lines = doctor()
    text = "\n".join(lines)

    assert code == 1
    assert "ok       Deployment default/batch serves batch." in lines
    assert "problem  Service account default/batch cannot list nodes, watch nodes," in text
    assert "problem  Nobody leads for batch: the Lease default/batch does not exist." in lines
    assert "toleration-seconds' is '1 hr': set it to whole seconds" in text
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


def test_an_installation_that_would_race_kube_scheduler_is_a_problem(api, doctor):
    api.create(
        *installed(CONFIG.replace("schedulerName: batch", "schedulerName: default-scheduler"))
    )
    code, lines = doctor()

    assert (code, "problem  tenure would not start." in lines) == (1, True)
    assert any("would race kube-scheduler" in line for line in lines)


def test_a_check_that_the_user_may_not_make_is_unknown_and_the_rest_go_on(control_plane, doctor):
    token = control_plane.kubectl("create", "token", "default").strip()
    code, lines = doctor(kubeconfig=control_plane.kubeconfig_for(token=token))

    assert code == 1
    assert [line.split(":")[0] for line in lines if line.startswith("unknown")] == [
        f"unknown  Cannot check {what}"
        for what in ("installations", "policies", "other schedulers", "pending pods")
    ]
    assert 'cannot list resource "pods"' in lines[-1]


def test_a_pool_needs_nodes_and_each_of_them_the_taint(api, control_plane, doctor):
    unconfined = {"plugins": {"filter": {"disabled": [{"name": "NodeAffinity"}]}}}
    config = {"profiles": [{}, {"schedulerName": "loose"} | unconfined]}
    values = {"image": {"repository": "tenure"}, "pool": "gpu", "replicaCount": 0, "config": config}
    helm("install", "tenure", CHART, plane=control_plane, values=values)
    api.create(node("outside"))
    lines = doctor()[1]
    assert "warning  The pool gpu has no nodes." in lines
    assert "problem  The profile loose does not keep to its pool." in lines

    api.create(node("n1", labels={"tenure/pool": "gpu"}, taints=[taint("tenure/pool", "gpu")]))
    api.create(node("n2", labels={"tenure/pool": "gpu"}, taints=[taint("tenure/pool", "old")]))
    lines = doctor()[1]
    found = lines.index("problem  The pool gpu is open to other schedulers. Untainted: n2.")

    control_plane.kubectl(*lines[found + 1].split()[1:])
    assert "ok       Every node of the pool gpu is tainted (2)." in doctor()[1]


def test_it_warns_of_just_the_pods_that_could_break_a_promise(api, control_plane, tenure, doctor):
    def rival(name, priority_class="high", **fields):
        fields = {"scheduler": "default-scheduler", "tolerations": [{"key": "own"}]} | fields
        return pod(name, node="other", priority_class=priority_class, **fields)

    elsewhere = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["other"]}]}
    daemon = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": True}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("d")["spec"]}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    made = api.create(daemon | {"metadata": {"name": "d"}, "spec": spec})
    api.create(
        priority_class("training", 10, minimum=1000, seconds=600),
        priority_class("brief", 10, minimum=1000, seconds=1),
        priority_class("high", 100),
        priority_class("polite", 100, preemptionPolicy="Never"),
        priority_class("entitled", 1000),
        node("n1", taints=[taint("own")]),
        node("other", labels={"kind": "other"}),
        pod("protected", node="n1", priority_class="training"),
        pod("expired", node="other", priority_class="brief"),
        rival("repelled", tolerations=[]),
        rival("selective", nodeSelector={"kind": "other"}),
        rival("affine", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [elsewhere]}}}),
        rival("equal", "training"),
        rival("polite", "polite"),
        rival("entitled", "entitled"),
        rival("ours", scheduler="tenure"),
        rival("mirror", annotations={"kubernetes.io/config.mirror": "x"}),
        rival("daemon", metadata={"ownerReferences": [daemon | {"uid": made["metadata"]["uid"]}]}),
    )
    tenure(kubeconfig=control_plane.kubeconfig)
    safe = "ok       No pod of another scheduler threatens a protected pod."
    eventually(lambda: safe in doctor()[1])

    api.create(rival("web"))
    code, lines = doctor()
    assert code == 0
    assert (
        "warning  default-scheduler can evict protected pods on n1, for pods like default/web."
        in lines
    )


def test_it_names_a_crd_that_pods_wait_for(api, doctor):
    api.create(volcano_pod("g", "worker", 0))
    code, lines = doctor()
    assert code == 1
    assert any("The CRD podgroups.scheduling.volcano.sh is not installed" in x for x in lines)
