"""Keeps one GroupSpec for each group, whether an object describes it or its pods do."""

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, ObjectEvent
from scheduler.cluster.journal import Journaled
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.groups.declared import declared_group
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.pod import Pod


class GroupSources(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # The gangs whose pods have given different sizes.
        self._disputed = Journaled[str, None](handle.cluster.journal)

    def changed(self, event: ClusterEvent) -> None:
        if isinstance(event, ObjectEvent) and event.kind in GROUP_KINDS:
            self.handle.cache.put(GROUPS, event.latest.key, event.new)

    def member_changed(self, pod: Pod) -> None:
        """It has come, changed or gone."""
        if not ((terms := pod.spec.gang) and terms.size_field):
            return
        key, old = pod.group, self.cluster.objects(GROUPS).get(pod.group)
        if not (members := self.cluster.groups.members.get(key)):
            self._disputed.pop(key, None)
            self.handle.cache.put(GROUPS, key, None)
            return
        if old and not old.problem and terms.size not in (0, old.min_member):
            self._disputed[key] = None
        if not old or old.problem or key in self._disputed:
            new = declared_group(members.values())
            self.handle.cache.put(
                GROUPS, key, replace(new, reference=old.reference) if old else new
            )
