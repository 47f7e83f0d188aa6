"""Plugins from other packages, in a running tenure."""

import shutil
import sys

import pytest
import yaml

from tests.builders import node, pod
from tests.e2e.test_installed import CHECKOUT, UV, call
from tests.plugins.package import write_package
from tests.rig import eventually, never

EXAMPLE = CHECKOUT / "examples/plugins"
WAITS = "scheduler_permit_wait_duration_seconds"

ODD = """
import threading, time
from pathlib import Path
from scheduler.plugin import Plugin, Wait

class Odd(Plugin):
    raised = False

    def filter(self, pod, node):
        if pod.name == "unlucky" and not self.raised:
            self.raised = True
            raise KeyError("price")

    def permit(self, pod, node):
        if pod.name.startswith("held"):
            threading.Timer(0.2, self.allow, [pod]).start()
            return Wait(60)

    def pre_bind(self, pod, node):
        while pod.name == "slow" and not Path(__file__).with_name("go").exists():
            time.sleep(0.05)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages that only this test's tenure sees."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    return site


@pytest.fixture
def odd(api, tenure, site):
    write_package(site, "odd", ODD, "Odd")
    api.create(node("n1"))
    return tenure({"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Odd"}]}}}]})


def test_the_example_installs_and_holds_a_pod_on_the_cheapest_node(api, tenure, see, site):
    source = shutil.copytree(EXAMPLE, site.with_name("source"))
    install = ["pip", "install", "--no-index", "--no-build-isolation", "--python", sys.executable]
    call(*UV, *install, "--target", site, source, cwd=site.parent)
    shutil.rmtree(source)
    api.create(node("dear", cpu=64, labels={"example.com/price": "8"}))
    api.create(node("cheap", cpu=2, labels={"example.com/price": "2"}))
    scheduler = tenure(yaml.safe_load((EXAMPLE / "config.yaml").read_text()))

    def annotate(name, value):
        api.patch("Pod", name, {"metadata": {"annotations": {"example.com/approved": value}}})

    api.create(pod("job", cpu=1))
    eventually(lambda: scheduler.metric("tenure_waiting_pods") == 1)
    never(lambda: api.node_of("job"), 1)
    annotate("job", "true")
    assert see.node_of("job") == "cheap"
    assert scheduler.metric(f"{WAITS}_count", result="Success") == 1
    assert 1 <= scheduler.metric(f"{WAITS}_sum", result="Success") < 60

    api.create(pod("other", cpu=1))
    eventually(lambda: scheduler.metric("tenure_waiting_pods") == 1)
    annotate("other", "false")
    see.told(
        "other", "Approval rejected pod default/other at Permit on node cheap: approval was denied"
    )
    assert scheduler.metric(f"{WAITS}_count", result="Unschedulable") == 1


def test_a_plugin_that_raises_fails_one_attempt_under_its_name(api, odd, see):
    api.create(pod("unlucky"))

    assert see.node_of("unlucky") == "n1"
    assert odd.metric("tenure_plugin_errors_total", plugin="Odd", method="filter") == 1
    assert odd.metric("scheduler_schedule_attempts_total", result="error") == 1
    (line,) = (each for each in odd.logs if each["event"] == "attempt failed")
    assert (line["plugin"], line["pod"]) == ("Odd", "default/unlucky")
    assert line["message"] == "Plugin Odd failed in filter: KeyError('price')"
    assert 'odd.py", line 12, in filter' in line["exception"]


def test_a_slow_pre_bind_blocks_nobody(api, odd, see, site):
    api.create(pod("slow"))
    eventually(lambda: odd.metric("tenure_waiting_pods") == 1)
    api.create(pod("quick"))
    assert (see.node_of("quick"), api.node_of("slow")) == ("n1", None)

    (site / "go").touch()
    assert see.node_of("slow") == "n1"


def test_allow_from_the_plugins_own_thread_is_acted_on_at_once(api, odd, see):
    for name in ("held-1", "held-2", "held-3"):
        api.create(pod(name))
        see.node_of(name)

    # Each is allowed after 0.2 s. An idle scheduler that was not woken would look after 1 s.
    assert odd.metric(f"{WAITS}_count", result="Success") == 3
    assert 0.6 <= odd.metric(f"{WAITS}_sum", result="Success") < 1.5
