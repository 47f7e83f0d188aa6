"""Workloads made from Alibaba's GPU trace. docs/performance.md has the method and the credit."""

import csv
import random
from itertools import chain

from tests.builders import REQUIRED, node, on_nodes, pod, priority_class

GPU = "nvidia.com/gpu"
LOW, HIGH = 100, 1000
NODES = 4
LONGEST_RUN = 4 * 3600
# The seeds' windows begin this many pods apart, counted back from the trace's end.
STRETCH = 2000


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def backlog(folder):
    """All the nodes, and all the pods."""
    nodes = rows_of(folder / "openb_node_list_all_node.csv")
    # The file begins with nodes that have no GPU, and a smaller scale takes the first few.
    random.Random(0).shuffle(nodes)
    pods = rows_of(folder / "openb_pod_list_default.csv")
    return (
        [node(x["sn"], **_size(x, "gpu")) for x in nodes],
        [pod(x["name"], **_size(x, "num_gpu")) for x in pods],
    )


def workload(folder, *, seed, load, seconds, pods):
    """The manifests, and the time of the last arrival."""
    nodes = rows_of(folder / "openb_node_list_all_node.csv")
    # The largest, since only they take every pod.
    nodes.sort(key=lambda x: (-int(x["gpu"]), -int(x["cpu_milli"]), -int(x["memory_mib"])))
    ran = [x for x in rows_of(folder / "openb_pod_list_default.csv") if x["scheduled_time"]]
    ran.sort(key=lambda x: int(x["creation_time"]))
    rows = ran[-STRETCH * seed :][:pods]
    runs = [min(LONGEST_RUN, int(x["deletion_time"]) - int(x["scheduled_time"])) for x in rows]
    work = sum(int(row["num_gpu"]) * run for row, run in zip(rows, runs, strict=True))
    window = round(work / (load * sum(int(x["gpu"]) for x in nodes[:NODES])))
    first, last = (int(rows[i]["creation_time"]) for i in (0, -1))
    objects = [
        priority_class("low", LOW, minimum=10_000, seconds=seconds),
        priority_class("high", HIGH),
        *(node(x["sn"], **_size(x, "gpu")) for x in nodes[:NODES]),
    ]
    for row, run in zip(rows, runs, strict=True):
        arrival = (int(row["creation_time"]) - first) * window // (last - first)
        times = {"tenure/arrival": str(arrival), "tenure/duration": str(run)}
        rank = "low" if row["qos"] == "BE" else "high"
        objects.append(
            pod(row["name"], priority_class=rank, annotations=times, **_size(row, "num_gpu"))
        )
    return objects, window


def filling(folder, pod_list, seed):
    """The nodes with GPUs, and pods in a random order until they ask for as many as there are."""
    nodes = [x for x in rows_of(folder / "openb_node_list_all_node.csv") if int(x["gpu"])]
    rows, dice = rows_of(folder / f"openb_pod_list_{pod_list}.csv"), random.Random(seed)
    dice.shuffle(rows)
    left, pods = sum(int(x["gpu"]) for x in nodes), []
    for number, row in enumerate(chain(rows, iter(lambda: dice.choice(rows), None))):
        if left <= 0:
            break
        left -= int(row["num_gpu"])
        models = on_nodes("model", *row["gpu_spec"].split("|"))
        wish = {"affinity": {"nodeAffinity": {REQUIRED: models}}} if row["gpu_spec"] else {}
        pods.append(pod(f"p{number}", **_size(row, "num_gpu"), **wish))
    return [node(x["sn"], labels={"model": x["model"]}, **_size(x, "gpu")) for x in nodes], pods


def _size(row, gpus):
    """A pod with a share of a GPU has a `num_gpu` of 1."""
    return {
        "cpu": f"{row['cpu_milli']}m",
        "memory": f"{row['memory_mib']}Mi",
        "gpu": int(row[gpus]) or None,
    }
