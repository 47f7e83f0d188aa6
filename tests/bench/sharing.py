"""tenure and kube-scheduler, at its default rate limit, contend for the same ten nodes.

Each case returns what the API server shows once both have come to rest.
"""

import time
from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import typer

from tests.builders import claims, device_class, node, pod, resource_claim, resource_slice
from tests.rig import ControlPlane, KubeScheduler, Tenure, eventually
from tests.rig.api import concurrently
from tests.rig.sweeper import Sweeper

SCHEDULERS = ("default-scheduler", "tenure")
NODES, PER_NODE, GPUS_PER_NODE = [f"n{i}" for i in range(10)], 10, 2


@dataclass(frozen=True)
class Counts:
    nodes_overcommitted: int
    devices_given_twice: int
    # Places or devices, while pods wait for them.
    unused: int
    bound_by_tenure: int


def _pods(each, **fields):
    """Theirs and ours by turns."""
    return [
        pod(f"{name}-{i}", scheduler=name, **({"cpu": 1} | fields))
        for i, name in product(range(each), SCHEDULERS)
    ]


def _rest(api):
    """Wait until each pod is bound or told why not, and nothing has changed for a second."""
    seen = [None, 0.0]

    def settled():
        pods = api.list("Pod")
        state = {x["metadata"]["name"]: x["spec"].get("nodeName") for x in pods}
        if state != seen[0] or not all(
            x["spec"].get("nodeName") or x["status"].get("conditions") for x in pods
        ):
            seen[:] = state, time.monotonic()
        time.sleep(0.2)
        return time.monotonic() > seen[1] + 1 and pods

    return eventually(settled, 120)


def _count(api, room, patience=15, *, claimed=False):
    deadline = time.monotonic() + patience
    while True:
        bound = [each["spec"] for each in _rest(api) if each["spec"].get("nodeName")]
        if len(bound) >= room or time.monotonic() > deadline:
            break
    loads = Counter(each["nodeName"] for each in bound)
    every = api.list("ResourceClaim") if claimed else ()
    allocations = (each["status"].get("allocation", {}) for each in every)
    results = (x for each in allocations for x in each.get("devices", {}).get("results", ()))
    given = Counter((each["pool"], each["device"]) for each in results)
    used = len(given) or sum(min(PER_NODE, load) for load in loads.values())
    return Counts(
        sum(load > PER_NODE for load in loads.values()),
        sum(times > 1 for times in given.values()),
        room - used,
        sum(each["schedulerName"] == "tenure" for each in bound),
    )


def burst(api):
    api.create_many(_pods(100))
    return _count(api, len(NODES) * PER_NODE)


def paced(api):
    for each in _pods(60):
        api.create(each)
        time.sleep(0.05)
    return _count(api, len(NODES) * PER_NODE)


def backlog(api):
    api.create_many(pod(f"fills-{name}", cpu=PER_NODE, node=name) for name in NODES)
    api.create_many(_pods(100))
    _rest(api)
    concurrently(lambda name: api.delete("Pod", f"fills-{name}", grace=0), NODES)
    return _count(api, len(NODES) * PER_NODE)


def devices(api):
    pods = _pods(20, cpu=None)
    api.create(device_class(), *(resource_slice(x, GPUS_PER_NODE, node=x) for x in NODES))
    api.create_many(resource_claim(each["metadata"]["name"]) for each in pods)
    for each in pods:
        each["spec"]["resourceClaims"] = claims(each["metadata"]["name"])
    api.create_many(pods)
    return _count(api, len(NODES) * GPUS_PER_NODE, claimed=True)


CASES = {each.__name__: each for each in (burst, backlog, paced, devices)}


def nodes():
    return [node(name, cpu=PER_NODE) for name in NODES]


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
    runs: Annotated[int, typer.Option(min=1)] = 20,
    give_way: Annotated[bool, typer.Option(help="Turn it off to see what it prevents.")] = True,
):
    """Count the harm that two schedulers do on the same nodes."""
    disabled = [] if give_way else [{"name": "GiveWay"}]
    config = {"profiles": [{"plugins": {"multiPoint": {"disabled": disabled}}}]}
    harm = "with harm | nodes overcommitted | devices given twice"
    print(f"| case | runs | {harm} | unused | tenure's pods |\n{'|---' * 7}|")
    with ControlPlane() as plane, KubeScheduler(plane), Tenure(plane, config) as tenure:
        tenure.wait_until_ready()
        plane.api.create_many(nodes())
        sweeper = Sweeper(plane.api)
        for name in cases or CASES:
            found = []
            for _ in range(runs):
                found.append(CASES[name](plane.api))
                sweeper.sweep()
            harmed = sum(bool(x.nodes_overcommitted or x.devices_given_twice) for x in found)
            totals = [sum(vars(x)[field] for x in found) for field in list(vars(found[0]))[:3]]
            ours = [each.bound_by_tenure for each in found]
            cells = [f"`{name}`", runs, harmed, *totals, f"{min(ours)}-{max(ours)}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
