import re
from pathlib import Path

import pytest

from scheduler.config.errors import ConfigError
from scheduler.config.leader_election import LeaderElection
from scheduler.config.load import load_config, parse_config
from scheduler.engine.engine import Engine
from scheduler.framework.timers import Backoff
from scheduler.plugins.registry import PLUGINS
from tests.config.files import HEADER, load, refusal, with_args, with_plugins

ROOT = Path(__file__).parents[2]
TWO = "profiles: [{schedulerName: a, percentageOfNodesToScore: 5}, {schedulerName: b}]"


def scheduler_names(config):
    return [profile.scheduler_name for profile in config.profiles]


def test_no_file_is_needed():
    config = load_config()
    assert scheduler_names(config) == ["tenure"]
    assert (config.initial_backoff, config.max_backoff) == (1, 10)
    assert (config.kubeconfig, config.qps, config.burst, config.notes) == (None, 0, 0, ())
    assert config.leader_election == LeaderElection(True, 15, 10, 2, "tenure", "kube-system")


def test_what_the_file_sets_is_taken():
    config = load("""
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 30.0
clientConnection: {kubeconfig: /etc/tenure/kubeconfig, qps: 0.5, burst: 7}
leaderElection:
  {leaseDuration: 1m30s, renewDeadline: .5m, retryPeriod: 700ms,
   resourceLock: leases, resourceName: lock, resourceNamespace: batch}
""")
    assert (config.initial_backoff, config.max_backoff) == (2, 30)
    assert (config.kubeconfig, config.qps, config.burst) == (Path("/etc/tenure/kubeconfig"), 0.5, 7)
    assert config.leader_election == LeaderElection(True, 90, 30, 0.7, "lock", "batch")
    assert config.notes == ()


def test_nulls_and_empty_sections_change_nothing():
    body = "clientConnection:\nextenders: []\nleaderElection: {leaderElect: null}\nprofiles:\n- "
    assert load(body) == load_config()
    assert load(with_plugins("score: {enabled: null}, filter: null")) == load_config()


def test_a_mapping_reads_as_its_file_does():
    document = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "a"}],
    }
    assert parse_config(document, "mine") == load("profiles: [{schedulerName: a}]")


@pytest.mark.parametrize(
    ("section", "cap"), [("qps: 20", (20, 100)), ("qps: -1", (0, 0)), ("burst: 5", (0, 0))]
)
def test_only_a_positive_qps_caps_requests(section, cap):
    config = load(f"clientConnection: {{{section}}}")
    assert (config.qps, config.burst) == cap


def test_the_flag_renames_a_sole_profile_and_its_lease():
    config = load("profiles: [{schedulerName: a}]", scheduler_name="b")
    assert (scheduler_names(config), config.leader_election.resource_name) == (["b"], "b")


def test_the_flag_selects_among_several_profiles():
    assert scheduler_names(load(TWO)) == ["a", "b"]
    config = load(TWO, scheduler_name="b")
    assert (scheduler_names(config), config.leader_election.resource_name) == (["b"], "b")
    assert config.notes == ()
    assert refusal(TWO, scheduler_name="c") == 'profiles: none is named "c"; choose among "a", "b"'


def test_each_setting_without_effect_is_noted():
    config = load("""
parallelism: 4
delayCacheUntilActive: false
clientConnection: {burst: 5, acceptContentTypes: ""}
profiles:
- percentageOfNodesToScore: 0
  plugins:
    filter: {disabled: [{name: VolumeZone}, {name: EBSLimits}]}
  pluginConfig: [{name: DynamicResources, args: {filterTimeout: 1s}}]
""")
    assert (
        config.notes[0] == "config.yaml: parallelism: has no effect; all nodes are judged at once"
    )
    assert [note.split(": ")[1] for note in config.notes[1:]] == [
        "delayCacheUntilActive",
        "clientConnection.burst",
        "profiles[0].percentageOfNodesToScore",
        "profiles[0].plugins.filter.disabled[1]",
        "profiles[0].pluginConfig[0].args.filterTimeout",
    ]


@pytest.mark.parametrize(
    ("own", "absolute"),
    [("", 7), ("{name: PreemptionToleration, args: {minCandidateNodesAbsolute: 3}}, ", 3)],
)
def test_toleration_takes_default_preemptions_args_unless_it_has_its_own(own, absolute):
    default = "{name: DefaultPreemption, args: {minCandidateNodesAbsolute: 7}}"
    (profile,) = load(f"profiles: [{{pluginConfig: [{own}{default}]}}]").profiles
    assert profile.args[PLUGINS["PreemptionToleration"]].min_candidate_nodes_absolute == absolute


def test_the_lease_is_not_checked_without_an_election():
    config = load("leaderElection: {leaderElect: false, leaseDuration: 1s, resourceName: A}")
    assert config.leader_election.leader_elect is False


FAULTS = {
    "profile:": 'unknown field "profile"; did you mean "profiles"?',
    "clientConnection: {QPS: 1}": 'clientConnection: unknown field "QPS"; did you mean "qps"?',
    with_plugins("bind: {x: 1}"): (
        'profiles[0].plugins.bind: unknown field "x"; expected one of enabled, disabled'
    ),
    with_plugins("bind: {enabled: [{}]}"): "profiles[0].plugins.bind.enabled[0].name: is required",
    with_plugins("bind: {enabled: [DefaultBinder]}"): (
        "profiles[0].plugins.bind.enabled[0]: expected a mapping, got a string"
    ),
    "extenders: [{filterVerb: filter}]": "extenders: are not supported; remove them",
    "profiles: {schedulerName: a}": "profiles: expected a list, got a mapping",
    "profiles: [{schedulerName: 7}]": (
        "profiles[0].schedulerName: expected a string, got a whole number; put it in quotes"
    ),
    "profiles: [{}, {}]": 'profiles[1].schedulerName: "tenure" is also the name of profiles[0]',
    "profiles: [{pluginConfig: [{name: NodePorts}, {name: NodePorts}]}]": (
        "profiles[0].pluginConfig[1]: NodePorts is listed twice"
    ),
    "parallelism: many": "parallelism: expected a whole number, got a string",
    "parallelism: 1.5": "parallelism: must be a whole number",
    "percentageOfNodesToScore: 101": "percentageOfNodesToScore: must be at most 100",
    "podInitialBackoffSeconds: 0": "podInitialBackoffSeconds: must be at least 1",
    "podInitialBackoffSeconds: 11": (
        "podMaxBackoffSeconds: is 10, but must be at least podInitialBackoffSeconds (11)"
    ),
    "clientConnection: {qps: .inf}": "clientConnection.qps: must be at most 2147483647",
    "leaderElection: {retryPeriod: 2}": (
        'leaderElection.retryPeriod: "2" is not a duration such as "15s" or "1m30s"'
    ),
    "leaderElection: {retryPeriod: -2s}": "leaderElection.retryPeriod: must be positive",
    "leaderElection: {retryPeriod: 9s}": (
        "leaderElection.renewDeadline: is 10s, but must be longer than 1.2 times retryPeriod (9s)"
    ),
    "leaderElection: {leaseDuration: 10s}": (
        "leaderElection.leaseDuration: is 10s, but must be at least 0.5s longer "
        "than renewDeadline (10s)"
    ),
    "leaderElection: {resourceLock: endpoints}": (
        'leaderElection.resourceLock: "endpoints" is not supported; use "leases"'
    ),
    "leaderElection: {resourceNamespace: a/b}": (
        'leaderElection.resourceNamespace: "a/b" cannot name a namespace'
    ),
    "profiles: [{schedulerName: GPU}]": (
        'leaderElection.resourceName: "GPU" cannot name a Lease; set a lower-case DNS name here'
    ),
    r'profiles: [{schedulerName: "a\e[2J"}]': (
        r'profiles[0].schedulerName: "a\u001b[2J" has a control or invisible character'
    ),
    r'"profiles\x9b": 1': r'unknown field "profiles\x9b"; did you mean "profiles"?',
    f"---\n{HEADER}": (
        "has 2 of the kind KubeSchedulerConfiguration (document 1; document 2); expected one"
    ),
}


@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_is_told_with_its_field(body):
    assert refusal(body) == FAULTS[body]


ARGS_FAULTS = {
    ("NodePorts", "x: 1"): ': unknown field "x"; none is taken here',
    ("NodePorts", "kind: Args"): '.kind: "Args" is not supported; use "NodePortsArgs"',
    ("NodeResourcesFit", "scoringStrategy: {type: MostAlocated}"): (
        '.scoringStrategy.type: unknown value "MostAlocated"; did you mean "MostAllocated"?'
    ),
    ("NodeResourcesFit", "scoringStrategy: {requestedToCapacityRatio: {shape: []}}"): (
        ".scoringStrategy.requestedToCapacityRatio.shape: must not be empty"
    ),
    ("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"): (
        ".scoringStrategy.requestedToCapacityRatio: is needed for the type RequestedToCapacityRatio"
    ),
    ("NodeResourcesBalancedAllocation", "resources: [{name: cpu}, {name: cpu}]"): (
        ".resources: a name is listed twice"
    ),
    (
        "NodeAffinity",
        "addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
        "{nodeSelectorTerms: [{matchExpressions: [{value: [a]}]}]}}",
    ): (
        ".addedAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]"
        '.matchExpressions[0]: unknown field "value"; did you mean "values"?'
    ),
}


@pytest.mark.parametrize(("plugin", "args"), ARGS_FAULTS)
def test_a_fault_in_args_is_told_with_its_whole_path(plugin, args):
    fault = ARGS_FAULTS[plugin, args]
    assert refusal(with_args(plugin, args)) == f"profiles[0].pluginConfig[0].args{fault}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing yet", "is empty; expected one KubeSchedulerConfiguration"),
        ("- a", "expected a mapping, got a list"),
        ("profiles: []", 'kind: is required; use "KubeSchedulerConfiguration"'),
        ("kind: Pod\nspec: {}", 'kind: "Pod" is not supported; use "KubeSchedulerConfiguration"'),
        (
            HEADER.replace("v1", "v1beta3") + "healthzBindAddress: ''",
            'apiVersion: "kubescheduler.config.k8s.io/v1beta3" is not supported; '
            'use "kubescheduler.config.k8s.io/v1"',
        ),
    ],
)
def test_another_sort_of_file_is_told_what_is_expected(tmp_path, text, message):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(ConfigError) as raised:
        load_config(path)
    assert str(raised.value) == f"{path}: {message}"


def test_every_example_makes_working_profiles_with_nothing_to_note():
    page = (ROOT / "docs/configuration.md").read_bytes()
    blocks = re.findall(rb"```yaml\n(.*?)```", page, re.DOTALL)
    files = list((ROOT / "examples/config").iterdir())
    assert blocks
    assert files
    for config in [parse_config(block, "docs") for block in blocks] + list(map(load_config, files)):
        assert config.notes == ()
        assert all(each.filters for each in Engine(config.profiles, Backoff(), 0).profiles.values())


def test_the_lease_of_the_clusters_own_scheduler_is_refused_unless_tenure_replaces_it():
    file = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"resourceName": "kube-scheduler"},
    }
    with pytest.raises(ConfigError, match=r"^c.yaml: leaderElection.resourceName: .* would stop"):
        parse_config(file, "c.yaml")
    config = parse_config(file, "c.yaml", scheduler_name="default-scheduler")
    assert config.leader_election.lease == ("kube-system", "kube-scheduler")


@pytest.mark.parametrize(
    ("election", "refused"),
    [
        ("{}", True),
        ("{leaderElect: false}", True),
        ("{leaderElect: false, resourceName: kube-scheduler}", True),
        ("{resourceName: kube-scheduler, resourceNamespace: tenure}", True),
        ("{resourceName: kube-scheduler}", False),
    ],
)
def test_serving_the_default_name_takes_the_lease_of_kube_scheduler(election, refused):
    body = f"leaderElection: {election}\nprofiles: [{{}}, {{schedulerName: default-scheduler}}]"
    assert bool(load(body).refusal) == refused


def test_the_flag_decides_whether_the_default_name_is_served():
    body = "profiles: [{schedulerName: default-scheduler}]"
    assert load(body, scheduler_name="batch").refusal == ""
    assert load_config(scheduler_name="default-scheduler").refusal.startswith("serving ")
