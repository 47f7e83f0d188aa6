"""What a plugin's per-node functions cost: `python -m tests.bench.plugin_cost`.

It times whole decisions on the testing kit, in CPU time, and keeps the least of several runs.
"""

import runpy
import time
from pathlib import Path

from scheduler.plugin import Plugin, Reject
from scheduler.testing import Cluster
from tests.builders import node, pod

NODES, PODS, RUNS = 5000, 20, 7
EXAMPLE = Path(__file__).parents[2] / "examples/plugins/example_plugins/cheapest.py"
Cheapest = runpy.run_path(str(EXAMPLE))["Cheapest"]


class EmptyFilter(Plugin):
    def filter(self, pod, node):
        return None


class LabelFilter(Plugin):
    def filter(self, pod, node):
        return Reject("dear") if node.labels.get("example.com/price") == "9" else None


class EmptyScore(Plugin):
    def score(self, pod, node):
        return 0


def milliseconds_per_pod(*plugins):
    args = {Cheapest: {"highestPrice": 10}} if Cheapest in plugins else None
    cluster = Cluster(*plugins, args=args)
    cluster.apply(*(node(f"n{n}", labels={"example.com/price": str(n % 10)}) for n in range(NODES)))
    times = []
    for run in range(RUNS):
        pods = [pod(f"p{run}-{n}", cpu="100m", memory="500Mi") for n in range(PODS)]
        start = time.process_time()
        cluster.apply(*pods)
        times.append(time.process_time() - start)
    return min(times) / PODS * 1000


if __name__ == "__main__":
    print(f"{'no plugin':12} {milliseconds_per_pod():5.1f} ms per pod")
    for each in (EmptyFilter, LabelFilter, EmptyScore, Cheapest):
        print(f"{each.__name__:12} {milliseconds_per_pod(each):5.1f} ms per pod")
