"""A step that takes long costs no Lease and is named in the log. One that never ends does."""

import time

import pytest
from structlog.testing import capture_logs

from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod, Spec
from scheduler.objects.requests import Requests
from scheduler.service import slow
from tests.builders import node, pod
from tests.faults.wave import leads, soon
from tests.plugins.package import write_package

BUSY = """
from pathlib import Path
from scheduler.plugin import Plugin

class Busy(Plugin):
    def filter(self, pod, node):
        while pod.name == "slow" and not Path(__file__).with_name("go").exists():
            Path(__file__).with_name("busy").touch()
            sum(range(100_000))
"""
CONFIG = {
    "leaderElection": {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"},
    "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Busy"}]}}}],
}


@pytest.fixture
def busy(api, tenure, tmp_path, monkeypatch):
    """A leader in the middle of a step, which lasts until the file `go` exists."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    write_package(tmp_path, "busy", BUSY, "Busy")
    leader = tenure(CONFIG)
    api.create(node("n1"), pod("slow"))
    soon((tmp_path / "busy").exists)
    return leader


def lines(replica, event):
    return [line for line in replica.logs if line["event"] == event]


def test_a_step_that_outlasts_the_lease_does_not_lose_it(api, busy, tmp_path):
    time.sleep(4.5)
    (tmp_path / "go").touch()

    assert soon(lambda: api.node_of("slow")) == "n1"
    assert not lines(busy, "lost the Lease; standing by")
    (line,) = lines(busy, "slow pod")
    assert (line["pod"], line["seconds"] >= 4.5) == ("default/slow", True)


@pytest.mark.full
def test_a_leader_that_stays_stuck_is_replaced_and_then_writes_nothing(api, busy, tenure, tmp_path):
    standby = tenure({"leaderElection": CONFIG["leaderElection"]})

    assert soon(lambda: api.node_of("slow")) == "n1"
    assert leads(standby)
    assert len(lines(busy, "the scheduling loop is stuck; leaving the Lease")) == 1

    (tmp_path / "go").touch()
    soon(lambda: lines(busy, "slow pod"))
    assert not leads(busy)
    assert not lines(busy, "bound pod")


def named(name, bulk=0):
    return Pod(name, "team", name, Spec(), Requests({}, {}, {}), bulk=bulk)


def test_each_slow_object_is_named_once_and_only_so_many_are(monkeypatch):
    log = slow.SlowLog()
    with capture_logs() as logged:
        log.stepped(named("quick"), 0.01)
        log.observed(PODS, "uid", named("quick"), 0.01)
        log.observed(PODS, "uid", named("huge", 10**6), 0.01)
        log.observed(NODES, "n1", None, 2)
        for number in range(100):
            log.stepped(named("again"), 1)
            log.stepped(named(str(number)), 1)
        assert [(x["event"], x.get("pod") or x["key"]) for x in logged[:4]] == [
            ("pod has very long lists", "team/huge"),
            ("slow object", "n1"),
            ("slow pod", "team/again"),
            ("slow pod", "team/0"),
        ]
        assert len(logged) == 20

        later = time.monotonic() + 300
        monkeypatch.setattr(slow.time, "monotonic", lambda: later)
        log.stepped(named("again"), 1)
        assert len(logged) == 21
