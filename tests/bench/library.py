"""One run of `library`: what loading a dump and forking cost, each side in a fresh process.

As a program it measures one side, and prints its seconds and its peak memory.
"""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench import dump

NODES, PODS_PER_NODE, PLACEMENTS = 5000, 30, 200


@dataclass(frozen=True)
class Figures:
    fork_over_placement: float
    placement_ms: float
    loading_over_json: float
    loading_seconds: float
    time_over_a_tenth: float
    memory_over_a_tenth: float
    peak_mib: float


@contextmanager
def contenders(scale, report):
    with TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.json"), Path(folder, "tenth.json")
        report("writing the dumps")
        for path, nodes in ((whole, NODES), (tenth, NODES / 10)):
            dump.write(path, round(nodes * scale), PODS_PER_NODE)
        yield {"tenure": partial(_run, whole, tenth)}


def afresh(module, *args):
    """What a module prints as JSON, run as a program."""
    command = [sys.executable, "-m", module, *map(str, args)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def _run(whole, tenth, report):
    def measured(side, path):
        report(f"{side} on {path.name}")
        return afresh(__name__, side, path)

    small, load = measured("load", tenth), measured("load", whole)
    plain, place, fork = (measured(side, whole) for side in ("json", "place", "fork"))
    return Figures(
        fork_over_placement=fork["seconds"] / place["seconds"],
        placement_ms=place["seconds"] * 1000,
        loading_over_json=load["seconds"] / plain["seconds"],
        loading_seconds=load["seconds"],
        time_over_a_tenth=load["seconds"] / small["seconds"],
        memory_over_a_tenth=(load["peak"] - load["base"]) / (small["peak"] - small["base"]),
        peak_mib=load["peak"],
    )


def peak_mib():
    # Unlike ru_maxrss, this does not start from the parent's.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _placement_seconds(simulation, number, forking):
    pod = dump.pending(f"new-{number}")
    start = time.perf_counter()
    if forking:
        simulation.fork()
    assert simulation.schedule(pod).placed
    if forking:
        simulation.revert()
    return time.perf_counter() - start


def _measure(side, path):
    from scheduler import Simulation

    base, start = peak_mib(), time.perf_counter()
    if side == "json":
        with path.open("rb") as file:
            loaded = json.load(file)
    else:
        loaded = Simulation.from_files(path)
    seconds = time.perf_counter() - start
    if side in ("place", "fork"):
        seconds = median(_placement_seconds(loaded, n, side == "fork") for n in range(PLACEMENTS))
    return {"seconds": seconds, "base": base, "peak": peak_mib()}


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], Path(sys.argv[2]))))
