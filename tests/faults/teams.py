"""Teams that keep submitting gangs with racks, deadlines and devices, on nodes of their own."""

import random
import threading
from contextlib import contextmanager, suppress
from itertools import count

from tests.builders import (
    batch,
    claim_template,
    claims,
    device_class,
    node,
    pod,
    priority_class,
    quota,
    resource_slice,
    wanted,
)
from tests.rig import ApiError
from tests.rig.api import Unreachable
from tests.rig.chart import quota_crd
from tests.rig.kubelets import runs_for

GPU, RACK = "tenure.test/gpu", "tenure.test/rack"
# By namespace, the min and the max.
QUOTAS = {"team-a": (12, 20), "team-b": (8, 16), "team-c": (4, 16)}
PER_NODE, PROTECTED_FOR = 4, 8
RACKS = {f"team-n{number}": f"r{number // 3}" for number in range(6)}
CONTROLLERS = ["garbagecollector", "resource-claim-controller"]
MOST_WAITING = 3


def has_devices(api):
    return "ResourceClaim" in api.discover()


def cluster():
    yield priority_class("team", 5, minimum=1000, seconds=PROTECTED_FOR)
    for name, rack in RACKS.items():
        yield node(name, cpu=0, allocatable={GPU: PER_NODE}, labels={RACK: rack})
    for team, (least, most) in QUOTAS.items():
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}}
        yield quota(team, {GPU: str(least)}, {GPU: str(most)})


def _create_cluster(api):
    api.create(quota_crd(), *cluster())
    if has_devices(api):
        api.create(device_class(), *(resource_slice(x, 2, node=x) for x in RACKS))
        api.create(*(claim_template("one", wanted(), namespace=team) for team in QUOTAS))


def random_job(dice, name, team, devices):
    """A third would run until their deadline, and a few declare none."""
    size, gpus = dice.choice([(1, 1), (1, 1), (1, 2), (2, 1), (2, 2), (4, 1), (2, 4), (3, 4)])
    notes = {"tenure/gang": name, "tenure/gang-size": str(size)} if size > 1 else {}
    if size > 1 and dice.random() < 0.7:
        notes["tenure/topology-required"] = RACK
    deadline = dice.choice([None, 10, 10, 20, 20, 30])
    notes |= {} if deadline and dice.random() < 0.3 else runs_for(dice.randint(3, 15))
    fields = batch(deadline) | {"terminationGracePeriodSeconds": 1}
    if devices and dice.random() < 0.3:
        fields["resourceClaims"] = claims(templates=["one"])
    fields |= {"namespace": team, "annotations": notes, "priority_class": "team"}
    return [pod(f"{name}-{i}", requests={GPU: gpus}, **fields) for i in range(size)]


def job_of(pod):
    return pod["metadata"]["name"].rpartition("-")[0]


def _remove_ended(api, team):
    """Returns how many jobs wait."""
    pods = api.list("Pod", team)
    living = [x for x in pods if x["status"]["phase"] in ("Pending", "Running")]
    for each in pods:
        if job_of(each) not in map(job_of, living):
            api.delete("Pod", each["metadata"]["name"], team, grace=0)
    return len({job_of(x) for x in living if "nodeName" not in x["spec"]})


def whose_turn(turn):
    """Each team pauses now and then, so that the others borrow its share and must give it back."""
    return list(QUOTAS)[turn % len(QUOTAS)], turn // 60 % len(QUOTAS) == turn % len(QUOTAS)


@contextmanager
def submitting(api, seed):
    _create_cluster(api)
    dice, stopped, devices = random.Random(seed), threading.Event(), has_devices(api)

    def create(manifest):
        while True:
            try:
                return api.create(manifest)
            except (ApiError, Unreachable) as error:
                # An earlier try has landed.
                if getattr(error, "code", 0) == 409 or stopped.wait(0.5):
                    return None

    def run():
        for turn in count():
            if stopped.wait(0.5):
                return
            team, pausing = whose_turn(turn)
            with suppress(ApiError, Unreachable):
                if _remove_ended(api, team) < MOST_WAITING and not pausing:
                    for manifest in random_job(dice, f"job{turn}", team, devices):
                        create(manifest)

    thread = threading.Thread(target=run, name="teams", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
