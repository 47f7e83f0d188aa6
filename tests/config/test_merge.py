import json
import re
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from scheduler.config.load import load_config
from tests.config.files import HEADER, load, names, refusal, with_plugins
from tests.rig.binaries import binary

TOLERATION, DEFAULT = "[{name: PreemptionToleration}]", "[{name: DefaultPreemption}]"
BOTH = "[{name: PreemptionToleration}, {name: DefaultPreemption}]"


def profile(lists):
    return load(with_plugins(lists)).profiles[0]


def test_the_guard_is_the_first_filter_and_cannot_be_disabled():
    lists = "filter: {disabled: [{name: '*'}], enabled: [{name: NodePorts}]}"
    assert names(profile(lists).points["filter"]) == ["Unsupported", "NodePorts"]
    assert "unknown plugin" in refusal(with_plugins("filter: {disabled: [{name: Unsupported}]}"))


@pytest.mark.parametrize(
    ("lists", "chosen"),
    [
        ("", ["PreemptionToleration"]),
        (f"multiPoint: {{enabled: {DEFAULT}}}", ["DefaultPreemption"]),
        (f"postFilter: {{enabled: {DEFAULT}}}", ["DefaultPreemption"]),
        (f"postFilter: {{enabled: {TOLERATION}, disabled: {DEFAULT}}}", ["PreemptionToleration"]),
        (f"multiPoint: {{enabled: {DEFAULT}, disabled: {TOLERATION}}}", ["DefaultPreemption"]),
        (
            f"multiPoint: {{enabled: {TOLERATION}}}, postFilter: {{disabled: {DEFAULT}}}",
            ["PreemptionToleration"],
        ),
        (
            f"multiPoint: {{enabled: {DEFAULT}}}, "
            f"postFilter: {{enabled: {TOLERATION}, disabled: {DEFAULT}}}",
            ["PreemptionToleration"],
        ),
        (f"multiPoint: {{disabled: {DEFAULT}}}", []),
        (f"multiPoint: {{disabled: {TOLERATION}}}", []),
        (f"postFilter: {{disabled: {DEFAULT}}}", []),
        (f"postFilter: {{disabled: {BOTH}}}", []),
        ("postFilter: {disabled: [{name: '*'}]}", []),
    ],
)
def test_a_profile_has_at_most_one_preemption_plugin(lists, chosen):
    points = profile(lists).points
    assert [name for name in names(points["postFilter"]) if "Preemption" in name] == chosen
    assert {name for name in names(points["preEnqueue"]) if "Preemption" in name} <= set(chosen)


@pytest.mark.parametrize(
    "lists",
    [
        f"multiPoint: {{enabled: {BOTH}}}",
        f"postFilter: {{enabled: {BOTH}}}",
        f"multiPoint: {{enabled: {DEFAULT}}}, postFilter: {{enabled: {TOLERATION}}}",
    ],
)
def test_enabling_both_preemption_plugins_is_an_error(lists):
    assert refusal(with_plugins(lists)) == (
        "profiles[0].plugins.postFilter: PreemptionToleration and DefaultPreemption are both "
        "enabled, so one would evict whom the other spares; keep one"
    )


def test_a_misspelt_name_is_refused_under_disabled_too():
    assert refusal(with_plugins("score: {disabled: [{name: nodeports}]}")) == (
        'profiles[0].plugins.score.disabled[0]: unknown plugin "nodeports"; '
        'did you mean "NodePorts"?'
    )


@pytest.fixture(scope="module")
def master():
    """kube-scheduler asks which Events API there is, and takes a refusal for an answer."""
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def kube_scheduler(master, tmp_path):
    """Has the real one build its profile, write its configuration to `written.yaml` and exit."""

    def run(lists):
        (tmp_path / "given.yaml").write_text(HEADER + with_plugins(lists))
        files = ["--config=given.yaml", "--write-config-to=written.yaml"]
        command = [binary("kube-scheduler"), *files, f"--master={master}", "--secure-port=0", "-v2"]
        return subprocess.run(
            command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=30
        )

    return run


def upstream_lists(log):
    """Only the log has the lists for each point: the written file stops at multiPoint."""
    points = json.loads(re.search(r'with those plugins" Plugins=(.*)', log)[1])
    del points["MultiPoint"]
    return {
        point[0].lower() + point[1:]: [(p["Name"], p["Weight"]) for p in lists["Enabled"] or ()]
        for point, lists in points.items()
    }


def our_lists(profile):
    return {
        point: [
            (
                plugin.__name__.replace("PreemptionToleration", "DefaultPreemption"),
                profile.weights[plugin] if point == "score" else 0,
            )
            for plugin in plugins
            if plugin.__name__
            not in (
                # Both are of a later version.
                *["NodeDeclaredFeatures", *["DynamicResources"] * (point == "score")],
                "Unsupported",
                "NodePreferAvoidPods",
                "Fragmentation",
                "Backfill",
                "ElasticQuota",
                "SparePromises",
                "PaceReplans",
                "Coscheduling",
                "GiveWay",
                "GangTopology",
                "Holds",
                "PreemptionThrottle",
            )
        ]
        for point, plugins in profile.points.items()
    }


@pytest.mark.parametrize(
    "lists",
    [
        "",
        "multiPoint: {enabled: [{name: NodeAffinity, weight: 7}, {name: TaintToleration}]}",
        "multiPoint: {disabled: [{name: NodePorts}, {name: NodeAffinity}, {name: EBSLimits}],"
        " enabled: [{name: NodeAffinity}]}",
        "score: {enabled: [{name: ImageLocality, weight: 4}, {name: NodeAffinity}]},"
        " multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}",
        "filter: {disabled: [{name: NodeName}, {name: VolumeZone}],"
        " enabled: [{name: NodeName}, {name: NodeResourcesFit}, {name: NodePorts}]}",
        "score: {disabled: [{name: '*'}], enabled: [{name: NodeResourcesFit, weight: 2}]}",
        "score: {disabled: [{name: TaintToleration}], enabled: [{name: TaintToleration}]}",
        "multiPoint: {disabled: [{name: '*'}],"
        " enabled: [{name: DefaultBinder}, {name: NodeAffinity}, {name: PrioritySort}]},"
        " filter: {enabled: [{name: NodePorts}]}",
        f"postFilter: {{enabled: {DEFAULT}}}",
    ],
)
def test_lists_merge_as_in_kube_scheduler_and_what_it_writes_loads(kube_scheduler, tmp_path, lists):
    result = kube_scheduler(lists)
    assert result.returncode == 0, result.stderr
    expected = upstream_lists(result.stderr)
    assert our_lists(profile(lists)) == expected
    assert our_lists(load_config(tmp_path / "written.yaml").profiles[0]) == expected


FAULTS = {
    "score: {enabled: [{name: ImageLocality}, {name: NodeAfinity}]}": (
        'score.enabled[1]: unknown plugin "NodeAfinity"; did you mean "NodeAffinity"?'
    ),
    "score: {enabled: [{name: SelectorSpread}]}": (
        'score.enabled[0]: the plugin "SelectorSpread" was removed from Kubernetes; remove it here'
    ),
    "score: {enabled: [{name: NodePorts}]}": (
        "score.enabled[0]: NodePorts does not run at score, only at preFilter, filter"
    ),
    "multiPoint: {enabled: [{name: NodePorts}, {name: NodePorts}]}": (
        "multiPoint.enabled[1]: NodePorts is listed twice"
    ),
    "score: {enabled: [{name: NodeAffinity, weight: -1}]}": (
        "score.enabled[0].weight: must be at least 0"
    ),
    "multiPoint: {disabled: [{name: '*'}]}": "queueSort: no plugin is left; enable PrioritySort",
    "bind: {disabled: [{name: DefaultBinder}]}": "bind: no plugin is left; enable DefaultBinder",
}


@pytest.mark.parametrize("lists", FAULTS)
def test_what_stops_kube_scheduler_stops_tenure(kube_scheduler, lists):
    assert kube_scheduler(lists).returncode == 1
    assert refusal(with_plugins(lists)) == f"profiles[0].plugins.{FAULTS[lists]}"
