"""GPU nodes in racks, teams with quotas, and their jobs."""

import random
from itertools import count

from tests.builders import batch, node, pod, priority_class, quota

NODES, GPUS, NODES_PER_RACK, TEAMS, WAITING = 1000, 8, 40, 50, 20_000
RACK = "example.com/rack"
# By a job's pods, of one GPU each, how many jobs in 200 have so many.
SIZES = {1: 100, 2: 30, 4: 24, 8: 24, 16: 12, 32: 6, 64: 3, 128: 1}
DEADLINES = None, 900, 3600, 4 * 3600, 12 * 3600


def namespaces():
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"t{number}"}}
        for number in range(TEAMS)
    ]


def objects(nodes):
    """The guarantees sum to the whole cluster."""
    share = nodes * GPUS // TEAMS
    return [
        priority_class("protected", 0, minimum=1000, seconds=1800),
        *(quota(f"t{number}", share, 3 * share) for number in range(TEAMS)),
        *(
            node(
                f"n{n}", cpu=64, memory="512Gi", gpu=GPUS, labels={RACK: f"r{n // NODES_PER_RACK}"}
            )
            for n in range(nodes)
        ),
    ]


def jobs(pods, protected=False):
    """Lists of manifests, with so many pods or a few more. A tenth of the teams lends its share."""
    dice = random.Random(0)
    for number in count():
        if pods <= 0:
            return
        (size,) = dice.choices(list(SIZES), SIZES.values())
        notes = {"tenure/gang": f"j{number}", "tenure/gang-size": str(size)} if size > 1 else {}
        if size >= GPUS:
            notes[f"tenure/topology-{dice.choice(['required', 'preferred'])}"] = RACK
        fields = batch(dice.choice(DEADLINES)) | {
            "namespace": f"t{dice.randrange(TEAMS * 9 // 10)}",
            "priority_class": "protected" if dice.random() < 0.75 and protected else None,
        }
        asked = {"gpu": 1, "cpu": 4, "memory": "32Gi"}
        yield [pod(f"j{number}-{i}", annotations=notes, **asked, **fields) for i in range(size)]
        pods -= size


def job_of(pod_name):
    return pod_name.partition("-")[0]
