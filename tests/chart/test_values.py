"""What the chart renders, and the values that it refuses."""

import re
from importlib.metadata import version

import pytest
import yaml

from scheduler.config.load import parse_config
from scheduler.framework.profile import kinds_read
from scheduler.kube.permissions import Permission, needed
from scheduler.plugins.coscheduling.plugin import Coscheduling
from scheduler.plugins.node_affinity import NodeAffinity
from tests.rig.chart import CHART, HelmError, helm, render

ROOT = CHART.parents[1]


def loaded(chart):
    return parse_config(chart["ConfigMap"][0]["data"]["config.yaml"].encode(), "config.yaml")


@pytest.mark.parametrize(
    ("values", "names", "lease"),
    [
        ({}, ["tenure"], ("tenure", "tenure")),
        ({"schedulerName": "123"}, ["123"], ("tenure", "123")),
        ({"config": {"profiles": None, "leaderElection": None}}, ["tenure"], ("tenure", "tenure")),
        (
            {"schedulerName": "gpu", "config": {"profiles": [{"schedulerName": "cpu"}, {}]}},
            ["cpu", "gpu"],
            ("tenure", "gpu"),
        ),
        (
            {"config": {"leaderElection": {"resourceNamespace": "locks", "resourceName": "own"}}},
            ["tenure"],
            ("locks", "own"),
        ),
    ],
)
def test_it_grants_exactly_what_its_config_needs(values, names, lease):
    chart = render(**values)
    config = loaded(chart)
    granted = [
        Permission(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in chart["ClusterRole"] + chart["Role"]
        if not any("aggregate-to" in label for label in role["metadata"]["labels"])
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    ]

    assert [profile.scheduler_name for profile in config.profiles] == names
    assert config.leader_election.lease == lease
    assert sorted(granted) == sorted(needed(kinds_read(config.profiles), lease))


def test_a_shadow_may_only_watch_and_changes_nothing_else_in_the_cluster():
    options = ("priorityClassValidation", "examplePriorityClasses", "podGroupCRD", "prometheusRule")
    enabled = {option: {"enabled": True} for option in (*options, "routing")}
    chart = render(shadow=True, pool="batch", **enabled)
    deployment = chart["Deployment"][0]["spec"]
    alerts = {each["alert"] for each in chart["PrometheusRule"][0]["spec"]["groups"][0]["rules"]}

    assert sorted(chart) == [
        *("ClusterRole", "ClusterRoleBinding", "ConfigMap", "Deployment", "PodDisruptionBudget"),
        *("PrometheusRule", "Service", "ServiceAccount"),
    ]
    assert {tuple(rule["verbs"]) for rule in chart["ClusterRole"][0]["rules"]} == {
        ("list", "watch")
    }
    assert chart["ClusterRoleBinding"][0]["metadata"]["name"] == "tenure.tenure.tenure"
    assert deployment["replicas"] == 1
    assert "--shadow" in deployment["template"]["spec"]["containers"][0]["args"]
    assert "priorityClassName" not in deployment["template"]["spec"]
    assert not alerts & {"TenureNotScheduling", "TenureNoStandby"}


def test_numbers_in_the_config_stay_whole():
    config = {"podMaxBackoffSeconds": 10_000_000, "clientConnection": {"qps": 0.5, "burst": 7}}
    found = loaded(render(config=config))
    assert (found.max_backoff, found.qps, found.burst) == (10_000_000, 0.5, 7)


def test_levels_go_to_each_profile_that_has_none_and_leave_its_other_args():
    def profile(name, args):
        return {"schedulerName": name, "pluginConfig": [{"name": "Coscheduling", "args": args}]}

    levels = ("example.com/block", "rack")
    profiles = [
        {},
        profile("empty", None),
        profile("patient", {"permitWaitingTimeSeconds": 5}),
        profile("own", {"levels": ["row"]}),
        profile("flat", {"levels": []}),
        {
            "schedulerName": "off",
            "plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}},
        },
    ]
    config = loaded(render(levels=list(levels), pool="batch", config={"profiles": profiles}))
    args = [each.args[Coscheduling] for each in config.profiles[:5]]

    assert [each.levels for each in args] == [levels, levels, levels, ("row",), ()]
    assert args[2].permit_waiting_time_seconds == 5
    assert all(each.args[NodeAffinity].added_affinity for each in config.profiles)
    assert config.notes == ()
    assert loaded(render(levels=["rack"])).profiles[0].args[Coscheduling].levels == ("rack",)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {}}, "set image.repository: no image is published"),
        ({"pool": "big GPUs"}, "pool"),
        ({"levels": "rack"}, "levels"),
        ({"levels": ["rack", "rack"]}, "levels"),
        ({"levels": ["block, rack"]}, "levels"),
        ({"replicas": 3}, "replicas"),
        ({"schedulerName": "Big GPUs"}, "schedulerName"),
        ({"schedulerName": "default-scheduler"}, "places tenure's own pods"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "leaderElect must stay true"),
        ({"config": {"leaderElection": {"resourceName": "kube-scheduler"}}}, "cluster's own"),
        ({"config": {"clientConnection": {"kubeconfig": "/etc/a"}}}, "use their service account"),
    ],
)
def test_a_value_that_cannot_work_is_refused(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(**values)


def test_the_pods_go_where_the_values_say():
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "system-cluster-critical",
    }
    labels = {"team": "a", "app.kubernetes.io/name": "other"}
    chart = render(**placement, podLabels=labels, podAnnotations={"note": "b"})
    template = chart["Deployment"][0]["spec"]["template"]

    assert {field: template["spec"][field] for field in placement} == placement
    assert template["metadata"]["labels"]["team"] == "a"
    assert template["metadata"]["labels"]["app.kubernetes.io/name"] == "tenure"
    assert template["metadata"]["annotations"]["note"] == "b"
    assert "PriorityClass" not in chart


def test_a_service_monitor_replaces_the_scrape_annotations():
    assert render()["Service"][0]["metadata"]["annotations"]["prometheus.io/port"] == "10251"

    chart = render(serviceMonitor={"enabled": True, "labels": {"release": "monitoring"}})
    (service,), (monitor,) = chart["Service"], chart["ServiceMonitor"]
    assert "annotations" not in service["metadata"]
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() < service["metadata"]["labels"].items()
    )
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_helm_finds_no_lint_and_the_versions_agree():
    flags = ["--strict", "--kube-version=1.31.0"]
    helm("lint", CHART, *flags, values={"image": {"repository": "tenure"}})
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == version("tenure-scheduler")


def test_every_value_and_every_alert_is_in_the_docs():
    guide = (ROOT / "docs/install.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in values if f"`{name}" not in guide] == []

    rules = render(prometheusRule={"enabled": True})["PrometheusRule"][0]["spec"]["groups"][0]
    entries = re.findall("^### (.*)", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert entries == [rule["alert"] for rule in rules["rules"]]


def test_deploy_is_rendered_from_the_chart_as_it_is_now():
    found = {}
    for manifest in yaml.safe_load_all(
        "".join((ROOT / f"deploy/{x}.yaml").read_text() for x in ("tenure", "crds"))
    ):
        found.setdefault(manifest["kind"], []).append(manifest)
    assert found == render(), "run `make deploy`"


def test_more_scheduler_names_copy_the_profile_and_keep_the_lease():
    config = {"profiles": [{"schedulerName": "mine"}]}
    found = loaded(render(config=config, levels=["rack"], extraSchedulerNames=["forced", "mine"]))
    first, second = found.profiles
    assert (second.scheduler_name, second.args) == ("forced", first.args)
    assert found.leader_election.resource_name == "mine"


def test_plugins_can_be_mounted():
    env, mount = {"name": "PYTHONPATH", "value": "/plugins"}, {"name": "p", "mountPath": "/plugins"}
    volume = {"name": "p", "persistentVolumeClaim": {"claimName": "plugins"}}
    chart = render(env=[env], volumes=[volume], volumeMounts=[mount])
    spec = chart["Deployment"][0]["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    assert (container["env"], container["volumeMounts"][1:], spec["volumes"][1:]) == (
        [env],
        [mount],
        [volume],
    )
