"""Seeded random histories with each kind of device, with priorities, deadlines and faults.

Every write is judged as it lands. At rest, a new process must find no pod that it can bind.
"""

from collections import Counter

import pytest

from scheduler.objects.quantity import nanos
from tests.builders import (
    batch,
    claims,
    device,
    device_class,
    node,
    partitioned,
    pod,
    quarters,
    resource_claim,
    resource_slice,
    share,
    shared_card,
    wanted,
)
from tests.devices.cluster import own, own_gang
from tests.devices.test_extended_resources import CONDITIONS, GPU
from tests.engine.claims import ClaimsWorld, consumers_of, devices_of
from tests.engine.test_claim_histories import History

KINDS = "plain", "shares", "partitions", "extended", "conditions", "network"


def _results(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


class DeviceHistory(History):
    def __init__(self, seed):
        self.kind = KINDS[seed // 2 % len(KINDS)]
        super().__init__(seed)
        if self.kind == "extended":
            self.change(device_class(extendedResourceName=GPU))
        if self.kind == "network":
            self.add(resource_slice("network", 2))

    def add_node(self):
        name = self._name("n")
        devices = {
            "shares": [shared_card("card")],
            "conditions": [device("a") | CONDITIONS, device("b")],
            "network": 1,
        }.get(self.kind, 2)
        cut = self.kind == "partitions"
        self.add(
            partitioned(name, 1, node=name) if cut else resource_slice(name, devices, node=name)
        )
        self.add(node(name))

    def _request(self):
        if self.kind == "shares":
            return share(self.dice.choice(["20Gi", "40Gi", "80Gi"]))
        if self.kind == "partitions":
            return quarters(self.dice.choice([1, 2, 4]))
        return wanted(self.dice.choice([1, 1, 2]))

    def _fields(self):
        ends = batch(self.dice.choice([100, 3600])) if self.dice.random() < 0.5 else {}
        return {"priority": self.dice.choice([0, 0, 1, 2]), "cpu": self.dice.randint(1, 2), **ends}

    def add_pod(self):
        name, roll, fields, request = (
            self._name("p"),
            self.dice.random(),
            self._fields(),
            self._request(),
        )
        if self.kind == "extended" and roll < 0.5:
            self.add(pod(name, gpu=request["count"], **fields))
        elif roll < 0.7:
            self.add(*own(name, request, **fields))
        elif roll < 0.85:
            self.add(
                resource_claim(name, request), pod(name, resourceClaims=claims(name), **fields)
            )
        else:
            self.add(pod(name, resourceClaims=claims("shared"), **fields))

    def add_gang(self):
        self.add(*own_gang(self._name("g"), 2, self._request(), **self._fields()))

    def attach(self, failing=0.2):
        """Returns whether a driver had anything to do."""
        found = False
        for claim in list(self.every("ResourceClaim").values()):
            waiting = [each for each in _results(claim) if each.get("bindingConditions")]
            if waiting and not claim["status"].get("devices"):
                found, kind = True, "Failed" if self.dice.random() < failing else "Attached"
                met = {"conditions": [{"type": kind, "status": "True"}]}
                ids = ({key: x[key] for key in ("driver", "pool", "device")} for x in waiting)
                claim["status"]["devices"] = [each | met for each in ids]
                self._publish(claim)
        self.run()
        return found

    def reconcile(self):
        super().reconcile()
        while not self.failing and self.attach(0):
            super().reconcile()

    def _parts(self, result):
        if self.kind == "shares":
            return {result["pool"]: nanos(result["consumedCapacity"]["memory"]) / nanos("80Gi")}
        if self.kind == "partitions":
            size, first = map(int, result["device"].split("-")[1:])
            return {(result["pool"], each): 1 for each in range(first, first + size)}
        return {(result["pool"], result["device"]): 1}

    def apply(self, command):
        answer, used = ClaimsWorld.apply(self, command), Counter()
        for result in (
            x for claim in self.every("ResourceClaim").values() for x in _results(claim)
        ):
            used.update(self._parts(result))
        assert max(used.values(), default=0) <= 1
        for name, each in self.every("Pod").items():
            if where := each["spec"].get("nodeName"):
                (entry,) = each["spec"].get("resourceClaims") or [
                    each["status"]["extendedResourceClaimStatus"]
                ]
                claim = self.objects["ResourceClaim", entry.get("resourceClaimName", name)]
                assert each["metadata"]["uid"] in [x["uid"] for x in consumers_of(claim)]
                assert set() < {x.split("/")[0] for x in devices_of(claim)} <= {where, "network"}
        return answer

    def rest(self):
        self.failing = self.lagging = self.paused = False
        self.deliver()
        self.reconcile()
        for _ in range(8 * (self.faulty or self.kind == "conditions")):
            self.advance(11)
            self.reconcile()
        pending = {name for name in self.every("Pod") if not self.node_of(name)}
        every = self.every("ResourceClaim").values()
        assert pending.isdisjoint(x["name"] for claim in every for x in consumers_of(claim))
        assert list(filter(self.nominated, pending)) == []
        self.crash()
        self.reconcile()
        assert list(filter(self.node_of, pending & self.every("Pod").keys())) == []
        self.failing = self.faulty


def play(seed):
    h = DeviceHistory(seed)
    moves = {h.add_pod: 8, h.add_gang: 2, h.delete_pod: 4, h.reconcile: 5, h.attach: 1}
    if h.faulty:
        moves |= {h.lag: 2, h.show_one_kind: 3, h.pause: 1, h.deliver: 1, h.wait: 3, h.crash: 1}
    for _ in range(3):
        for move in h.dice.choices(list(moves), list(moves.values()), k=14):
            move()
        h.rest()


@pytest.mark.parametrize("seed", range(12))
def test_nothing_is_overused_and_no_pod_that_fits_is_left_asleep(seed):
    play(seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(12, 96))
def test_the_same_holds_of_many_more_histories(seed):
    play(seed)
