"""Which pods must go before a claim's devices are free.

A claim whose pods have all departed counts as free already. Whoever is given its devices then waits
for Kubernetes to deallocate it, and so needs no other victim meanwhile.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Follower, Ints, Mask, Rows
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import FINALIZER, RESOURCE_CLAIMS, DeviceId, ResourceClaim
from scheduler.plugins.dynamic_resources.inventory import Inventory, grown, is_local, is_plain
from scheduler.plugins.dynamic_resources.occupancy import Occupancy

# No pod has this UID.
_FOR_EVER = frozenset([""])
# In seconds, for a deallocation.
_USUALLY = 5


class Freed(NamedTuple):
    # The rows of plain devices of one node that one pod had, and all other claims with their pods.
    rows: Mask
    claims: list[tuple[ResourceClaim, frozenset[str]]]


def _uid_hash(pod: Pod) -> int:
    return hash(pod.uid)


def will_be_deallocated(claim: ResourceClaim) -> bool:
    """Once the pods have gone that reserve it: by its controller, or with its owner."""
    users = claim.reserved_for
    by_pods = users and all((each.resource, each.api_group) == ("pods", "") for each in users)
    return bool(by_pods) and (FINALIZER in claim.finalizers or claim.owner == users[0].uid)


class ClaimUsage:
    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._cluster, self._inventory = cluster, inventory
        self._claims = cluster.store.follower(RESOURCE_CLAIMS)
        self._departed = Follower(lambda: cluster.departed)
        self.now = Occupancy(inventory)
        # By key: the allocated claims with the UIDs of those who keep them, and those without any.
        self._kept: dict[str, tuple[ResourceClaim, frozenset[str]]] = {}
        self.leaving: dict[str, ResourceClaim] = {}
        self._leaving_since: dict[str, float] = {}
        self._keys: dict[DeviceId, list[str]] = {}
        # Most claims are one pod's, with plain devices of its node. Their rows have its UID's hash.
        self._sole_user: Ints = np.zeros(0, np.int64)
        self._intricate: set[str] = set()

    def _users(self, claim: ResourceClaim) -> frozenset[str]:
        store, departed = self._cluster.store, self._cluster.departed
        users, seen = (
            store.owners(RESOURCE_CLAIMS, claim.key),
            store.seen(RESOURCE_CLAIMS, claim.key),
        )
        if not (seen and seen.allocation):
            return frozenset(users)
        if not will_be_deallocated(seen):
            return _FOR_EVER
        return frozenset([*users, *(x.uid for x in seen.reserved_for if x.uid not in departed)])

    def refresh(self) -> None:
        changed = self._inventory.refresh()
        keys = [key for device in changed for key in self._keys.get(device, ())]
        keys += (claim.key for claim, _ in self._claims.changes())
        keys += (key for pod, _ in self._departed.changes() for key in pod.claim_keys)
        if not (keys or changed):
            return
        self._sole_user = grown(self._sole_user, len(self._inventory.devices.items))
        for key in dict.fromkeys(keys):
            changed += self._forget(key) + self._note(key)
            if key not in self.leaving:
                self._leaving_since.pop(key, None)
        self.now.update(changed)
        for device in changed:
            if self._inventory.get(device):
                own = self._keys.get(device, [])
                simple = len(own) == 1 and own[0] not in self._intricate
                user = hash(min(self._kept[own[0]][1])) if simple else 0
                self._sole_user[self._inventory.row(device)] = user

    def _forget(self, key: str) -> list[DeviceId]:
        self.leaving.pop(key, None)
        self._intricate.discard(key)
        if key not in self._kept:
            return []
        claim, _ = self._kept.pop(key)
        for device in claim.taken:
            self._keys[device].remove(key)
            if not self._keys[device]:
                del self._keys[device]
        return self.now.count(claim, -1)

    def _note(self, key: str) -> list[DeviceId]:
        claim = self._cluster.objects(RESOURCE_CLAIMS).get(key)
        if not (claim and (devices := claim.taken)):
            return []
        if not (users := self._users(claim)):
            self.leaving[key] = claim
            self._leaving_since.setdefault(key, self._cluster.now())
            return []
        self._kept[key] = claim, users
        stocks = filter(None, map(self._inventory.get, devices))
        if len(users) > 1 or not all(is_plain(each) and is_local(each) for each in stocks):
            self._intricate.add(key)
        for device in devices:
            self._keys.setdefault(device, []).append(key)
        return self.now.count(claim, 1)

    def freed_by(self, gone: Sequence[Rows[Pod]], but: Sequence[ResourceClaim] = ()) -> Freed:
        """Those claims stay allocated, since another pod is to use them."""
        hashes = np.concatenate([np.zeros(0, np.int64), *(x.ints(_uid_hash) for x in gone)])
        rows = np.isin(self._sole_user, hashes[hashes != 0])
        kept = (x for claim in but for x in claim.taken if self._inventory.get(x))
        rows[list(map(self._inventory.row, kept))] = False
        pods = [pod for each in gone for pod in each] if self._intricate else []
        uids = {pod.uid for pod in pods}
        keys = self._intricate.intersection(key for pod in pods for key in _keys_of(pod))
        keys.difference_update(claim.key for claim in but)
        return Freed(rows, [x for x in map(self._kept.__getitem__, sorted(keys)) if x[1] <= uids])

    def without(self, gone: Sequence[Rows[Pod]]) -> Occupancy:
        """With all of them gone at once, wherever they are."""
        if not gone:
            return self.now
        freed = self.freed_by(gone)
        return self.now.supposing(freed.rows, [claim for claim, _ in freed.claims])

    def slow_to_leave(self) -> list[ResourceClaim]:
        since, now = self._leaving_since, self._cluster.now()
        return [claim for key, claim in self.leaving.items() if since[key] + _USUALLY <= now]

    def is_given_away(self, claim: ResourceClaim) -> bool:
        """Whether it is leaving, and another pod has been given some of what it has."""
        if claim.key not in self.leaving:
            return False
        stocks = list(filter(None, map(self._inventory.get, claim.taken)))
        if not any(each.counters or each.id in self.now.holders for each in stocks):
            return False
        return any(map(self.now.supposing(given=[claim]).is_overused, stocks))

    def claims_near(self, node_row: int) -> list[ResourceClaim]:
        devices = (self._inventory.devices[row].id for row in self._inventory.near(node_row))
        return [self._kept[key][0] for device in devices for key in self._keys.get(device, ())]

    def awaited(self, devices: Iterable[DeviceId]) -> list[ResourceClaim]:
        """The claims that still have these devices, or their counters, on the API server."""
        stocks = list(filter(None, map(self._inventory.get, devices))) if self.leaving else []
        near = {stock.id for stock in stocks}
        near.update(x for each in stocks for one, _ in each.counters for x, _ in one.consumers)
        return [claim for claim in self.leaving.values() if not near.isdisjoint(claim.taken)]


def _keys_of(pod: Pod) -> list[str]:
    return pod.claim_keys + [key for kind, key, _ in pod.assumed_objects if kind is RESOURCE_CLAIMS]
