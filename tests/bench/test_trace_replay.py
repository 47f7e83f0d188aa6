"""The trace's benchmark, on a trace that is made up."""

from xml.etree import ElementTree

import pytest

from scheduler.simulation.replay.record import Attempt, PromisedStart
from tests.bench.trace import workload
from tests.bench.trace_checks import early_evictions, late_starts
from tests.bench.trace_replay import main

PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time,scheduled_time
share,1000,1,1,250,BE,1000,999999,1000
never,1000,1,1,1000,LS,1005,2000,
large,1000,1,8,1000,LS,1010,1920,1020
last,1000,1,0,0,Burstable,2000,2001,2000
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "openb_pod_list_default.csv").write_text(PODS)
    (tmp_path / "openb_node_list_all_node.csv").write_text(
        "sn,cpu_milli,memory_mib,gpu\nn,9000,9,8"
    )
    return tmp_path


def test_runs_are_cut_off_and_arrivals_scaled_to_the_load(folder):
    objects, window = workload(folder, seed=1, load=0.9, seconds=600, pods=9)
    assert window == 3000
    assert [
        (x["spec"]["priorityClassName"], *x["metadata"]["annotations"].values())
        for x in objects[3:]
    ] == [("low", "0", "14400"), ("high", "30", "900"), ("high", "3000", "1")]


def test_an_eviction_a_second_early_is_found():
    victims = [Attempt("p", 0, {}, 0, "n", 10, ended, "q") for ended in (609, 610)]
    assert early_evictions(victims, 600) == 1


@pytest.mark.parametrize(
    ("promises", "causes"),
    [
        ([(100, None)], []),
        ([(99, None)], [None]),
        ([(50, None), (100, None)], [None]),
        ([(50, "node"), (100, None)], ["node"]),
        ([(50, "node"), (99, None)], [None]),
        ([(50, "node"), (99, "other")], ["other"]),
        ([(90, None), (50, "node")], ["node"]),
    ],
)
def test_a_late_start_needs_a_slip_for_each_promise(promises, causes):
    promised = [PromisedStart(0, *each) for each in promises]
    attempt = Attempt("p", 0, {}, 0, "n", 100, promises=promised)
    assert list(late_starts([attempt])) == causes


def test_it_fills_in_the_page_and_draws_the_plot(folder):
    flags = ["--loads", "0.9", "--seeds", "1", "--sweep", "60", "--out", str(folder)]
    assert main([str(folder), *flags]) == 0
    page = (folder / "performance.md").read_text()
    assert "1 of 1 hit a pod inside its protected time under DefaultPreemption, and 0 of 4" in page
    assert "Of 4 pods that were promised a start, 0 started later" in page
    assert "| 60 | 1 | 0.0 (0.0 to 0.0) | 38.8% | 38.5% | 30s / 30s | 0s / 0s | 15m / 15m |" in page
    assert page.count("## Throughput") == page.count("This is one trace") == 1
    assert "Alibaba" in "".join(ElementTree.parse(folder / "evidence.svg").getroot().itertext())
