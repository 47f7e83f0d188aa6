"""Configuration as people keep it."""

import json

import pytest
import yaml

from scheduler.config.errors import ConfigError
from scheduler.config.load import parse_config
from tests.builders import node, quota
from tests.config.files import HEADER
from tests.quota.test_rules import job, one_by_one, running
from tests.simulation.commands import invoke
from tests.world import World

NAMED = HEADER + "profiles: [{schedulerName: mine}]\n"
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}}


def config_map(text=NAMED, name="c"):
    data = {
        "notes.txt": "A KubeSchedulerConfiguration: [and no yaml",
        "scheduler-config.yaml": text,
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def faults(text):
    with pytest.raises(ConfigError) as caught:
        parse_config(text.encode(), "f")
    return str(caught.value).splitlines()


@pytest.mark.parametrize(
    "text",
    [
        yaml.dump(config_map()),
        yaml.dump_all([ACCOUNT, config_map(), ACCOUNT]),
        yaml.dump_all([ACCOUNT, yaml.safe_load(NAMED)]),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [ACCOUNT, config_map()]}),
    ],
)
def test_it_is_found_in_a_config_map_or_a_bundle(text):
    assert parse_config(text.encode(), "f").profiles[0].scheduler_name == "mine"


def test_a_bundle_must_hold_exactly_one():
    assert faults(yaml.dump_all([ACCOUNT, ACCOUNT])) == [
        "f: holds no KubeSchedulerConfiguration, by itself or in a ConfigMap"
    ]
    (both,) = faults(yaml.dump_all([config_map(), config_map(name="d")]))
    assert "(ConfigMap c: scheduler-config.yaml; ConfigMap d: scheduler-config.yaml)" in both


def test_a_fault_names_its_config_map():
    (fault,) = faults(yaml.dump(config_map(HEADER + "profile: []")))
    assert fault.startswith('f: ConfigMap c: scheduler-config.yaml: unknown field "profile"')


MANY = """
podMaxBackoffSeconds: soon
extenders: [{}]
leaderElection: {leaseDuration: 15, resourceLock: endpoints}
profiles:
  - schedulerNme: a
    plugins:
      score:
        enabled: [ImageLocality, {name: NodeResourcesAllocatable}, {name: NodePorts, weight: -1}]
        disabled: [{name: TargetLoadPacking}]
    pluginConfig:
      - {name: Backfill, args: {depth: 0, holdAfter: 1}}
"""


def test_all_faults_come_at_once(tmp_path, monkeypatch):
    score = "profiles[0].plugins.score.enabled"
    found = faults(HEADER + MANY)
    assert sorted(each.split(": ")[1] for each in found) == [
        *("extenders", "leaderElection.leaseDuration", "leaderElection.resourceLock"),
        *("podMaxBackoffSeconds", "profiles[0]", "profiles[0].pluginConfig[0].args"),
        "profiles[0].pluginConfig[0].args.depth",
        *(f"{score}[0]", f"{score}[1]", f"{score}[2]", f"{score}[2].weight"),
    ]
    lacking = (
        '"NodeResourcesAllocatable" is a plugin of scheduler-plugins that tenure does not have'
    )
    assert f"f: {score}[1]: {lacking}" in found
    (file := tmp_path / "c.yaml").write_text(HEADER + MANY)
    # Or later tests would log to this command's stream, which is closed by then.
    monkeypatch.setattr("scheduler.service.logs.configure_logs", lambda *_: None)
    assert len(invoke("run", "--config", file).stderr.splitlines()) == len(found)


def test_a_file_of_nothing_but_faults_is_given_up():
    found = faults(HEADER + "".join(f"field{n}: 1\n" for n in range(20_000)))
    assert (len(found), found[-1]) == (51, "f: has more faults")


CAPACITY, ALL = [{"name": "CapacityScheduling"}], [{"name": "*"}]


@pytest.mark.parametrize(
    "plugins",
    [
        {"multiPoint": {"enabled": CAPACITY}, "postFilter": {"enabled": CAPACITY, "disabled": ALL}},
        {
            "multiPoint": {"disabled": [{"name": "ElasticQuota"}, {"name": "DefaultPreemption"}]},
            **{point: {"enabled": CAPACITY} for point in ("preFilter", "postFilter", "reserve")},
        },
    ],
)
def test_capacity_scheduling_enables_limits_and_reclaim(plugins):
    world = World({"profiles": [{"plugins": plugins}]})
    world.add(node("n", gpu=8), quota("a", 4, 4))
    one_by_one(world, job("x0", 8), job("a0", 4), job("a1", 4))
    assert running(world) == ["a0"]
