"""Replays the traces with GPUs as devices too, fills shared cards, and writes into docs/."""

import argparse
import copy
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, product
from pathlib import Path
from statistics import fmean

from scheduler import Simulation, replay
from scheduler.simulation.replay.record import waited
from tests.bench import philly, trace
from tests.bench.page import DOCS, rewrite, table
from tests.bench.trace import GPU, rows_of
from tests.builders import (
    batch,
    claim_template,
    claims,
    device_class,
    node,
    pod,
    resource_slice,
    share,
    shared_card,
    wanted,
)

ASKED = 1.3


def as_devices(objects):
    """The same cluster and pods, with slices and claims in place of the extended resource."""
    found, counts = [device_class()], set()
    for each in copy.deepcopy(objects):
        found.append(each)
        if each["kind"] == "Node":
            name, gpus = each["metadata"]["name"], each["status"]["allocatable"].pop(GPU, 0)
            each["status"].get("capacity", {}).pop(GPU, None)
            found.append(resource_slice(name, int(gpus), node=name))
        elif each["kind"] == "Pod":
            resources = each["spec"]["containers"][0]["resources"]
            resources.get("limits", {}).pop(GPU, None)
            if gpus := int(resources["requests"].pop(GPU, 0)):
                each["spec"]["resourceClaims"] = claims(templates=[f"gpus-{gpus}"])
                counts.add(gpus)
    return [*(claim_template(f"gpus-{n}", wanted(n)) for n in sorted(counts)), *found]


def _alibaba(folder, seed):
    return trace.workload(folder, seed=seed, load=0.9, seconds=600, pods=1200)[0]


def _philly(folder, seed):
    """A week, with declared limits."""
    found = [node(f"n{n}", cpu=64, gpu=philly.GPUS) for n in range(philly.NODES)]
    for job in map(philly.limited, philly.jobs(folder, seed, (49, 56))):
        size = -(-job.gpus // philly.GPUS)
        notes = {"tenure/arrival": str(job.submit_s), "tenure/duration": str(job.duration_s)}
        notes |= {"tenure/gang": job.name, "tenure/gang-size": str(size)} if size > 1 else {}
        gpus = -(-job.gpus // size)
        fields = {"gpu": gpus, "cpu": 4 * gpus, "annotations": notes, **batch(job.limit_s)}
        found += [pod(f"{job.name}-{n}", **fields) for n in range(size)]
    return found


TRACES = {"Alibaba, load 0.9": _alibaba, "Philly, days 49 to 56": _philly}


def outcome(objects):
    """The mean wait in seconds, the evictions, and the GPU-hours that those lost."""
    run = replay(*objects)
    assert not run.pending, run.pending
    evicted = [each for each in run.attempts if each.preemptor]
    gpus = [sum(n for name, n in x.requests.items() if "gpu" in name) for x in evicted]
    lost = sum(count * each.lost for count, each in zip(gpus, evicted, strict=True)) / 3600
    return fmean(waited(run.attempts, run.duration).values()), len(evicted), lost


def _play(folder, name, devices, seed):
    objects = TRACES[name](folder, seed)
    return outcome(as_devices(objects) if devices else objects)


def fill(folder, seed):
    """The share of the GPUs that is allocated. A card has 1,000 parts."""
    nodes = [x for x in rows_of(folder / "openb_node_list_all_node.csv") if int(x["gpu"])]
    rows, dice = rows_of(folder / "openb_pod_list_default.csv"), random.Random(seed)
    dice.shuffle(rows)
    simulation = Simulation([], config=philly.HEADER | {"profiles": [philly.without("Backfill")]})
    simulation.add(device_class())
    for x in nodes:
        cards = [shared_card(f"gpu-{n}", "1000") for n in range(int(x["gpu"]))]
        size = {"cpu": f"{x['cpu_milli']}m", "memory": f"{x['memory_mib']}Mi"}
        simulation.add(node(x["sn"], **size), resource_slice(x["sn"], cards, node=x["sn"]))
    for count, parts in {(int(x["num_gpu"]), x["gpu_milli"]) for x in rows if int(x["num_gpu"])}:
        simulation.add(claim_template(f"t{count}-{parts}", share(parts, count)))
    capacity, asked, allocated = 1000 * sum(int(x["gpu"]) for x in nodes), 0, 0
    for number, x in enumerate(chain(rows, iter(lambda: dice.choice(rows), None))):
        if asked >= ASKED * capacity:
            break
        asked += (parts := int(x["num_gpu"]) * int(x["gpu_milli"]))
        size = {"cpu": f"{x['cpu_milli']}m", "memory": f"{x['memory_mib']}Mi"}
        own = claims(templates=[f"t{x['num_gpu']}-{x['gpu_milli']}"] * bool(parts))
        if simulation.schedule(pod(f"p{number}", resourceClaims=own, **size)).placed:
            allocated += parts
        else:
            simulation.remove_pod(f"p{number}")
    return allocated / capacity


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.devices", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of the traces' files")
    parser.add_argument("--seeds", type=int, nargs="+", default=(1, 2, 3))
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page")
    args = parser.parse_args(argv)
    with ProcessPoolExecutor(2) as pool:
        filled = [pool.submit(fill, args.folder, seed) for seed in args.seeds]
        runs = {
            case: [pool.submit(_play, args.folder, *case, seed) for seed in args.seeds]
            for case in product(TRACES, (False, True))
        }
    rows = []
    for (name, devices), futures in runs.items():
        wait, evictions, lost = map(fmean, zip(*(x.result() for x in futures), strict=True))
        kind = "devices" if devices else "a resource"
        rows.append((name, kind, f"{wait / 60:.1f} min", f"{evictions:.1f}", f"{lost:.1f}"))
    shares = [each.result() for each in filled]
    text = table(("trace", "GPUs as", "mean wait", "evictions", "GPU-hours lost"), rows)
    text += f"\nWith shared cards, {fmean(shares):.2%} of the GPUs are allocated"
    rewrite("devices", f"{text} ({min(shares):.2%} to {max(shares):.2%}).\n", args.out)


if __name__ == "__main__":
    main()
