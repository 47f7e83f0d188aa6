"""Shows later cycles the victims that are chosen, before the cluster itself does.

Otherwise two preemptors would each count on the same surplus of a gang, or the same budget.
"""

from collections.abc import Collection

from scheduler.cluster.cache import Cache
from scheduler.cluster.journal import Journaled
from scheduler.framework.timers import Timers
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.meta import AssumedObject
from scheduler.objects.pod import Pod
from scheduler.preemption.budgets import assumer, covers, spent
from scheduler.preemption.candidates import unchoose

# As long as the Eviction API waits for a budget's controller to count a deletion.
_COUNTED_WITHIN = 120


class ChosenVictims:
    def __init__(self, cache: Cache, timers: Timers) -> None:
        self._cache, self._cluster, self._timers = cache, cache.cluster, timers
        # By a budget's key, the victims that its status does not show yet.
        self._charged = Journaled[str, tuple[Pod, ...]](cache.cluster.journal)
        # The UIDs of those whose deletion has been sent.
        self._sent = Journaled[str, None](cache.cluster.journal)

    def add(self, victims: Collection[Pod]) -> None:
        chosen = self._cluster.chosen
        new = [pod for pod in victims if pod.uid not in chosen]
        for pod in victims:
            chosen[pod.uid] = chosen.get(pod.uid, 0) + 1
        for key, budget in list(self._cluster.objects(DISRUPTION_BUDGETS).items()):
            if covered := tuple(pod for pod in new if covers(budget, pod)):
                self._charge(key, self._charged.get(key, ()) + covered)

    def remove(self, victims: Collection[Pod]) -> None:
        """One eviction is done with them, whether or not they were deleted."""
        unchoose(self._cluster, victims)
        if any((pod := self._cluster.pods.get(x.uid)) and not pod.terminating for x in victims):
            # Another plan may have counted on their going.
            self._cache.outdate_decisions()
        spared = (x.uid for x in victims if x.uid not in self._cluster.chosen)
        self._refund({uid for uid in spared if uid not in self._sent})

    def deletion_sent(self, uid: str) -> None:
        if self._charged:
            self._sent[uid] = None
            self._timers.after(_COUNTED_WITHIN, self.deletion_void, uid)

    def deletion_void(self, uid: str) -> None:
        """It has failed, or every budget that is going to count it has."""
        self._sent.pop(uid, None)
        self._timers.cancel(self.deletion_void, uid)
        if uid not in self._cluster.chosen:
            self._refund({uid})

    def budget_observed(self, key: str) -> None:
        if key in self._charged:
            self._charge(key, tuple(x for x in self._charged[key] if x.uid not in self._sent))

    def _refund(self, uids: Collection[str]) -> None:
        for key, victims in list(self._charged.items()) if uids else ():
            if len(left := tuple(x for x in victims if x.uid not in uids)) < len(victims):
                self._charge(key, left)

    def _charge(self, key: str, victims: tuple[Pod, ...]) -> None:
        if victims and (budget := self._cluster.store.seen(DISRUPTION_BUDGETS, key)):
            self._charged[key] = victims
            left = AssumedObject(DISRUPTION_BUDGETS, key, spent(budget, victims))
            self._cache.assume(assumer(key), (left,))
        else:
            del self._charged[key]
            self._cache.assume(assumer(key), ())
