"""The queueing benchmark and tenure's side of the one beside Slurm, on traces that are made up."""

import re
from types import SimpleNamespace

from scheduler.simulation.replay.record import Attempt, PromisedStart, ReplayedJob
from tests.bench import philly, queueing
from tests.bench.philly import DAY, HOUR, Job
from tests.bench.slurm import __main__ as slurm
from tests.bench.slurm.pieces import pieces


def trace(folder, rows):
    lines = (f"{submit},t,{gpus},{duration}\n" for submit, gpus, duration in rows)
    (folder / "philly_jobs.csv").write_text("submit_s,team,gpus,duration_s\n" + "".join(lines))
    return folder


def test_it_fills_in_the_page_and_the_plot(tmp_path):
    trace(tmp_path, [(0, 16, 20 * HOUR), (10 * HOUR, 1, HOUR), (11 * HOUR, 32, 1)])
    queueing.main([str(tmp_path), "--seeds", "1", "--days", "0", "1", "--out", str(tmp_path)])
    page = (tmp_path / "performance.md").read_text()

    assert "| 0 to 1 | with limits | 83.6% | 0.0 h (0.0 to 0.0) | 10.0 h (10.0 to 10.0) |" in page
    assert re.search(r"\| 0 to 1 \| with no limits .* none made \|", page)
    assert "| 0 to 1 | 2 | 2 | 1 | 1 |" in page
    assert ">days 0 to 1<" in (tmp_path / "queueing.svg").read_text()


def test_a_promise_is_kept_without_a_slip_and_in_time():
    told = {"a": (9, None), "b-0": (9, None), "b-1": (8, None), "c": (9, "other")}
    attempts = [
        Attempt(pod, 0, {}, 0, started=9, promises=[PromisedStart(0, *promise)])
        for pod, promise in told.items()
    ]
    jobs = [ReplayedJob(x, "t", pods=[pod for pod in told if pod[0] == x]) for x in "abcd"]
    assert queueing.promises(SimpleNamespace(jobs=jobs, attempts=attempts)) == (3, 1)


def test_a_piece_has_large_jobs_and_the_load_and_is_not_for_tuning(tmp_path):
    def block(day, large):
        return [(day * DAY + n, 16 if n < large else 1, 6 * HOUR) for n in range(600)]

    ((day, jobs),) = pieces(trace(tmp_path, [*block(30, 4), *block(50, 2), *block(60, 4)]), 6)
    assert (day, len(jobs), jobs[0].limit_s) == (60, 600, 12 * HOUR)
    assert round(660 * 6 * HOUR / 64 / jobs[-1].submit_s, 3) == 0.95


def test_tenure_gets_the_times_that_slurm_recorded(tmp_path):
    jobs = [philly.limited(Job(name, "t", 64, 0, 590)) for name in "ab"]
    found = slurm.waits(jobs, {"a": [1000, 1000, 1600], "b": [1060, 1660, 2260]})
    slurm.publish([(50, found)], 10, tmp_path)
    row = "| all | 2 / 2 | 5.0 / 5 | 4.5 / 4 | 4.5 / 4 |"
    assert row in (tmp_path / "performance.md").read_text()
