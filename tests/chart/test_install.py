"""The chart and `deploy/` on a real API server. No container runs, so tests start tenure for it."""

import json
import re

import pytest
import yaml

from tests.builders import (
    batch,
    claims,
    device_class,
    gang,
    mounts,
    node,
    pod,
    pod_group,
    quota,
    resource_claim,
    resource_slice,
    storage_class,
    volume,
    volume_claim,
)
from tests.rig import ApiError, Proxy, eventually, never
from tests.rig.chart import CHART, HelmError, helm, pod_group_crd, render
from tests.simulation.commands import invoke
from tests.world import with_args

OPTIONS = ("examplePriorityClasses", "grafanaDashboard", "networkPolicy")
EVERYTHING = {option: {"enabled": True} for option in OPTIONS}
RESTRICTED = "pod-security.kubernetes.io/enforce=restricted"
OURS = "app.kubernetes.io/name=tenure,app.kubernetes.io/instance=tenure"
OPAQUE = {"opaque": {"driver": "gpu.example.com", "parameters": {"sent with": "spaces"}}}
VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete", "WATCH": "watch"}
PATH = re.compile(r"/(?:api|apis/([^/]+))/v1\w*(?:/namespaces/[^/]+)?/(\w+)(/[^/]+)?(/\w+)?")


def two_pods(api):
    """Admission has let the Deployment's pods in. Returns the spec of one."""
    eventually(lambda: len(api.list("Pod", "tenure")) == 2, 60)
    return api.list("Pod", "tenure")[0]["spec"]


def as_rbac_sees(request):
    group, resource, name, subresource = PATH.fullmatch(request.path).groups("")
    return VERBS.get(request.verb, "get" if name else "list"), group, resource + subresource


@pytest.mark.full
def test_it_installs_under_the_restricted_profile_upgrades_and_leaves_nothing(
    api, control_plane, install
):
    control_plane.kubectl("create", "namespace", "tenure")
    control_plane.kubectl("label", "namespace", "tenure", RESTRICTED)

    assert "  schedulerName: tenure\n" in install(**EVERYTHING)
    spec = two_pods(api)
    assert (spec["schedulerName"], spec["priority"]) == ("default-scheduler", 1_000_000_000)
    assert spec["containers"][0]["image"] == "tenure:0.1.0"

    install(**EVERYTHING)
    assert api.get("Deployment", "tenure", "tenure")["metadata"]["generation"] == 1
    assert "  schedulerName: renamed\n" in install(**EVERYTHING, schedulerName="renamed")
    eventually(lambda: len(api.list("ReplicaSet", "tenure")) == 2)
    assert api.get("ClusterRoleBinding", "tenure:scheduler-name:tenure") is None

    helm("uninstall", "tenure", "--namespace=tenure", plane=control_plane)
    kinds = {*render(**EVERYTHING), "Pod"} - {"CustomResourceDefinition"}
    eventually(lambda: not any(api.list(kind, None, labelSelector=OURS) for kind in kinds), 60)


def test_deploy_applies_under_the_restricted_profile(api, control_plane):
    control_plane.kubectl("apply", "--kustomize", CHART.parents[1] / "deploy")

    assert two_pods(api)["containers"][0]["image"] == "registry.example.com/tenure:0.1.0"
    assert control_plane.kubectl("get", "namespace", "--selector", RESTRICTED, "-o=name") == (
        "namespace/tenure\n"
    )


def test_releases_share_a_cluster_but_not_a_scheduler_name_or_a_lease(install):
    install("tenure", "one", **EVERYTHING)
    install("tenure", "two", **EVERYTHING, schedulerName="second")
    install("third", "one", **EVERYTHING, schedulerName="third")

    profiles = [{"schedulerName": "fourth"}, {"schedulerName": "second"}]
    with pytest.raises(HelmError, match=r'"tenure:scheduler-name:second" .* exists'):
        install("fourth", "one", config={"profiles": profiles})
    election = {"leaderElection": {"resourceName": "third"}}
    with pytest.raises(HelmError, match=r'"tenure:lease:third" .* exists'):
        install("fourth", "one", schedulerName="fourth", config=election)


def test_the_crd_checks_groups_and_keeps_them_through_an_uninstall(api, control_plane, install):
    install(replicaCount=0)
    eventually(lambda: "PodGroup" in api.discover())
    amounts = {"cpu": "1500m", "memory": "1.5Gi", "ephemeral-storage": "1e9", "nvidia.com/gpu": 8}
    group = pod_group("g", 2, minResources=amounts, scheduleTimeoutSeconds=0)
    assert api.create(group)["spec"] == group["spec"]
    with pytest.raises(ApiError, match=r"spec\.minResources\.memory"):
        api.patch("PodGroup", "g", {"spec": {"minResources": {"memory": "1 GB"}}})

    helm("uninstall", "tenure", "--namespace=tenure", plane=control_plane)
    never(lambda: not api.get("PodGroup", "g"), 1)
    install(replicaCount=0)


def test_as_installed_it_preempts_and_uses_every_verb_that_it_is_granted(
    api, control_plane, kubelets, install, tenure
):
    install(examplePriorityClasses={"enabled": True}, replicaCount=0)
    eventually(lambda: "PodGroup" in api.discover())
    config = api.get("ConfigMap", "tenure", "tenure")["data"]["config.yaml"]
    token = control_plane.kubectl("create", "token", "tenure", "--namespace=tenure").strip()
    roles = [api.list(kind, None, labelSelector=OURS)[0] for kind in ("ClusterRole", "Role")]
    granted = {
        (verb, group, resource)
        for role in roles
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    everyone_may = {("create", "authorization.k8s.io", "selfsubjectaccessreviews")}

    with Proxy(control_plane, token) as proxy:
        scheduler = tenure(config, kubeconfig=proxy.kubeconfig)
        api.delete("Lease", "tenure", "tenure")  # The leader creates it again.
        eventually(lambda: api.get("Lease", "tenure", "tenure"))
        proxy.answer("POST", "/binding$", 400, times=2)  # A repeated failure patches its Event.
        api.create(node("n1", cpu=1), pod("batch", cpu=1, priority_class="tenure-batch"))
        eventually(lambda: api.node_of("batch"))
        api.create(pod("normal", cpu=1, priority_class="tenure-normal"))
        assert "is protected by" in eventually(lambda: api.events("normal"))[0]["note"]
        api.create(pod("urgent", cpu=1, priority_class="tenure-urgent"))
        assert eventually(lambda: api.node_of("urgent")) == "n1"
        api.create(*gang("g", 2), quota("default", None, {"cpu": "100"}))
        eventually(lambda: api.get("ElasticQuota", "default").get("status"))
        eventually(lambda: api.get("PodGroup", "g").get("status", {}).get("phase") == "Running")
        api.patch("Pod", "g-0", {"status": {"phase": "Failed"}}, subresource="status")
        eventually(lambda: api.get("PodGroup", "g")["metadata"].get("annotations"))
        api.create(storage_class("local"), volume("v", "local"), volume_claim("found", "local"))
        api.create(storage_class("made", "disk"), volume_claim("made", "made"))
        api.create(
            device_class(), resource_slice("gpus", 1), resource_claim("gpu", config=[OPAQUE])
        )
        eventually(lambda: api.get("PersistentVolume", "v")["status"]["phase"] == "Available")
        api.create(pod("user", volumes=mounts("found", "made"), resourceClaims=claims("gpu")))
        eventually(lambda: api.get("ResourceClaim", "gpu")["status"])
        proxy.answer("PATCH", "/resourceclaims/gpu/status$", 422)
        api.create(pod("sharer", resourceClaims=claims("gpu")))
        eventually(lambda: api.node_of("sharer"))
        asking, limits = pod("asking"), {"deviceclass.resource.kubernetes.io/gpu": "1"}
        asking["spec"]["containers"][0]["resources"] = {"limits": limits}
        api.create(resource_slice("more", 1), asking)
        eventually(lambda: len(api.list("ResourceClaim")) == 2)
        assert scheduler.stop() == 0
        strict = yaml.safe_load(config) | with_args("PreemptionToleration", strictBudgets=True)
        api.create(node("n2", cpu=2), pod("plain", cpu=2, node="n2"))
        api.create(pod("strict", cpu=2, priority_class="tenure-urgent"))
        scheduler = tenure(strict, kubeconfig=proxy.kubeconfig)
        assert eventually(lambda: api.node_of("strict")) == "n2"
        assert scheduler.stop() == 0

    assert api.get("Lease", "tenure", "tenure")
    assert [each for each in proxy.requests if each.code == 403] == []
    implied = {(verb, "resource.k8s.io", "resourceclaims/binding") for verb in ("patch", "update")}
    # A team's history is saved only after minutes.
    implied.add(("patch", "scheduling.x-k8s.io", "elasticquotas"))
    # This server does not serve these kinds, as the lists have shown.
    absent = "scheduling.volcano.sh", "scheduling.k8s.io"
    implied |= {x for x in granted if x[0] != "list" and x[1] in absent and "podgroups" in x[2]}
    implied.add(("watch", "resource.k8s.io", "devicetaintrules"))
    assert set(map(as_rbac_sees, proxy.requests)) - everyone_may == granted - implied


def test_a_crd_that_another_has_installed_is_left_alone(api, install):
    theirs = pod_group_crd() | {"metadata": {"name": "podgroups.scheduling.x-k8s.io"}}
    api.create(theirs)
    install(replicaCount=0)
    assert (
        "labels" not in api.get("CustomResourceDefinition", theirs["metadata"]["name"])["metadata"]
    )


def test_a_namespaces_users_make_gangs_read_their_quota_and_ask_why_a_pod_waits(
    api, control_plane, install, tenure
):
    install(replicaCount=0)
    kubectl = control_plane.kubectl
    kubectl(
        "create", "rolebinding", "user", "--clusterrole=edit", "--serviceaccount=default:default"
    )
    user = control_plane.kubeconfig_for(token=kubectl("create", "token", "default").strip())

    def may(verb, resource):
        review = {
            "resourceAttributes": {
                "namespace": "default",
                "verb": verb,
                "resource": resource,
                "group": "scheduling.x-k8s.io",
            }
        }
        spec = review | {"user": "system:serviceaccount:default:default"}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return api.request("POST", path, {"spec": spec})["status"]["allowed"]

    eventually(lambda: may("create", "podgroups") and may("list", "elasticquotas"))
    assert not may("patch", "elasticquotas")

    tenure()
    api.create(node("n1", cpu=1), pod("other", cpu=1, **batch(3600)))
    eventually(lambda: api.node_of("other"))
    api.create(*gang("g", 2, cpu="500m"))
    hold = eventually(
        lambda: api.get("Pod", "g-0")["metadata"].get("annotations", {}).get("tenure/hold")
    )
    for name in ("g-0", "podgroup/g"):
        found = json.loads(invoke("explain", name, "--kubeconfig", user, "-ojson").stdout)
        assert (found["answer"], found["startsAt"]) == ("waits", json.loads(hold)["startsBy"])
        assert "0 of 2 fit" in found["message"]
    assert invoke("explain", "none", "--kubeconfig", user).exit_code == 1
