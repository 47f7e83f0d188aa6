"""Reports a PodGroup that no pod joins, whose job would run pod by pod in silence."""

import math
from collections.abc import Callable

from scheduler.engine.ledger import Ledger
from scheduler.framework.plugin import Change, Notice
from scheduler.objects.pod_group import HOW_TO_JOIN, POD_GROUPS, PodGroup

# For a controller to make the pods.
_PATIENCE = 15.0


class EmptyGroups:
    def __init__(self, ledger: Ledger, leading: Callable[[], bool]) -> None:
        self._ledger, self._leading = ledger, leading
        ledger.listeners.append(self._changed)

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if kind is POD_GROUPS and new and not (old and old.uid == new.uid):
            self._await_members(new)

    def reset(self) -> None:
        for group in self._ledger.cluster.objects(POD_GROUPS).values():
            self._await_members(group)

    def _await_members(self, group: PodGroup) -> None:
        # One that has a phase has had members.
        if not group.status.phase and group.key not in self._ledger.cluster.members:
            self._ledger.clock.at(self._ledger.clock.now + _PATIENCE, self._report, group.key)

    def joined(self, key: str) -> None:
        self._ledger.clock.at(math.inf, self._report, key)

    def _report(self, key: str) -> None:
        if self._leading() and (group := self._ledger.cluster.objects(POD_GROUPS).get(key)):
            message = f"No pod has joined this PodGroup. {HOW_TO_JOIN}"
            self._ledger.reports.append(Notice(group.reference, "NoMembers", message))
