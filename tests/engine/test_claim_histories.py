"""Seeded random histories of pods with volumes and devices.

Every write is judged as it lands. Whenever things have come to rest, a new process must find no
pod that it can bind: it remembers no rejection, so it shows who was left asleep.
"""

import random
from itertools import count

import pytest

from scheduler.framework.commands import Bind, Patch, Result, WriteOutcome
from tests.builders import (
    claims,
    csi_node,
    device_class,
    member,
    mounts,
    node,
    pod,
    pod_group,
    resource_claim,
    resource_slice,
    storage_class,
    volume_claim,
    wanted,
)
from tests.engine.claims import ClaimsWorld, consumers_of, devices_of, local

CLAIMS = ("ResourceClaim", "PersistentVolumeClaim")
FAILURES = (WriteOutcome.UNKNOWN, WriteOutcome.DEFERRED, WriteOutcome.STALE, WriteOutcome.REFUSED)


class History(ClaimsWorld):
    def __init__(self, seed):
        self.dice, self.numbers = random.Random(seed), count()
        # Without faults, no timer may be needed to wake a pod.
        self.faulty = self.failing = bool(seed % 2)
        self.on_the_wire = []
        super().__init__()
        self.interfere = self._fail
        self.add(device_class(), storage_class("local"), storage_class("made", "disk"))
        self.add(resource_claim("shared"), volume_claim("shared", "local"))
        self.add(volume_claim("single", "made", accessModes=["ReadWriteOncePod"]))
        for _ in range(3):
            self.add_node()

    def _fail(self, command):
        if not (self.failing and isinstance(command, Patch | Bind) and self.dice.random() < 0.3):
            return None
        outcome = self.dice.choice(FAILURES)
        if outcome is WriteOutcome.UNKNOWN:
            self.dice.choice([self.apply, self.on_the_wire.append, id])(command)
        return Result(outcome)

    def apply(self, command):
        volumes = self.every("PersistentVolume")
        owners = {name: dict(x["spec"].get("claimRef", {})) for name, x in volumes.items()}
        result = super().apply(command)
        assert all(volumes[name]["spec"]["claimRef"] == x for name, x in owners.items() if x)
        given = [device for devices in self.devices().values() for device in devices]
        assert len(given) == len(set(given))
        for each in self.every("Pod").values():
            if each["spec"].get("nodeName"):
                self._has_its_claims(each["metadata"], each["spec"])
        return result

    def _has_its_claims(self, meta, spec):
        for entry in spec["resourceClaims"]:
            claim = self.objects["ResourceClaim", entry["name"]]
            assert meta["uid"] in [each["uid"] for each in consumers_of(claim)]
            assert {x.split("/")[0] for x in devices_of(claim)} <= {spec["nodeName"], "network"}
        for entry in spec["volumes"]:
            name = self.objects["PersistentVolumeClaim", entry["name"]]["spec"]["volumeName"]
            reach = self.objects["PersistentVolume", name]["spec"]["nodeAffinity"]
            assert repr(spec["nodeName"]) in repr(reach)

    def _name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def _any(self, kind):
        return self.dice.choice(list(self.every(kind)) or [None])

    def _needs(self, name):
        devices = self.dice.choice([[], [name], [name], ["shared"], [name, "shared"]])
        disks = self.dice.choice([[], [], [], [name], [name], ["shared"], ["single"]])
        if name in devices:
            self.create(resource_claim(name, wanted(self.dice.choice([1, 1, 2]))))
        if name in disks:
            self.create(volume_claim(name, self.dice.choice(["local", "made"])))
        cpu = self.dice.randint(1, 2)
        return {"cpu": cpu, "resourceClaims": claims(*devices), "volumes": mounts(*disks)}

    def add_pod(self):
        name = self._name("p")
        self.add(pod(name, priority=self.dice.choice([0, 0, 0, 1]), **self._needs(name)))

    def add_gang(self):
        name = self._name("g")
        self.add(
            pod_group(name, 2), *(member(name, i, **self._needs(f"{name}-{i}")) for i in (0, 1))
        )

    def delete_pod(self):
        if name := self._any("Pod"):
            self.delete(name)

    def remove_claims(self):
        """Those whose own pod has gone."""
        for kind, name in list(self.objects):
            if kind in CLAIMS and name[0] in "pg" and ("Pod", name) not in self.objects:
                self.delete(name, kind)

    def add_node(self):
        name = self._name("n")
        self.add(node(name, cpu=3), csi_node(name, self.dice.randint(1, 2)))
        self.add(resource_slice(name, self.dice.randint(0, 2), node=name))

    def add_volume(self):
        self.add(local(self._name("v"), self._any("Node")))

    def add_device(self):
        name = self.dice.choice([self._any("Node"), "network"])
        old = self.objects.get(("ResourceSlice", name))
        size = len(old["spec"]["devices"]) + 1 if old else 1
        self.upsert(resource_slice(name, size, node=None if name == "network" else name))
        self.run()

    def deliver(self):
        while self.on_the_wire:
            self.apply(self.on_the_wire.pop())
        self.run()

    def lag(self):
        self.lagging = not self.lagging
        self.run()

    def pause(self):
        self.paused = not self.paused
        self.run()

    def show_one_kind(self):
        """Each kind has its own watch, so one may overtake the others."""
        unseen = self.take_unseen()
        first = unseen and self.dice.choice(unseen)[0]
        for change in unseen:
            if change[0] is first:
                self.engine.observe(*change)
            else:
                self._unseen.append(change)
        self.run()

    def wait(self):
        self.advance(2)

    def crash(self):
        # What a dead process has sent ends before the next one leads.
        self.on_the_wire.clear()
        self.lagging = False
        self.restart()

    def rest(self):
        self.failing = self.lagging = self.paused = False
        self.deliver()
        self.reconcile()
        for _ in range(8 * self.faulty):
            self.advance(11)
            self.reconcile()
        pending = {name for name in self.every("Pod") if not self.node_of(name)}
        every = self.every("ResourceClaim").values()
        assert pending.isdisjoint(x["name"] for claim in every for x in consumers_of(claim))
        self.crash()
        self.reconcile()
        assert [name for name in pending if self.node_of(name)] == []
        self.failing = self.faulty


def play(seed):
    h = History(seed)
    moves = {h.add_pod: 8, h.add_gang: 2, h.delete_pod: 6, h.remove_claims: 2, h.reconcile: 6}
    moves |= {h.add_node: 0.3, h.add_volume: 2, h.add_device: 1}
    if h.faulty:
        moves |= {h.lag: 2, h.show_one_kind: 3, h.pause: 1, h.deliver: 1, h.wait: 3, h.crash: 1}
    for _ in range(5):
        for move in h.dice.choices(list(moves), list(moves.values()), k=16):
            move()
        h.rest()


@pytest.mark.parametrize("seed", [*range(12), 97, 195])
def test_nothing_is_given_twice_and_no_pod_that_fits_is_left_asleep(seed):
    play(seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(12, 200))
def test_the_same_holds_of_many_more_histories(seed):
    play(seed)
