"""The calls to plugins that follow a placement: those to undo it, and those for other threads."""

from collections import deque
from collections.abc import Container, Mapping

from scheduler.cluster.state import Cluster
from scheduler.framework import public
from scheduler.framework.commands import Call
from scheduler.framework.points import BindingCyclePlugin
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.reports import Reports
from scheduler.objects.pod import Pod


class PluginCalls:
    def __init__(self, queued: Mapping[str, QueuedPod], cluster: Cluster, reports: Reports) -> None:
        self._queued, self._cluster, self._reports = queued, cluster, reports
        # Kept until the Binding has ended: the plugins to unreserve, or to tell of its success.
        self._reserved: dict[str, tuple[Profile, Pod, list[BindingCyclePlugin]]] = {}
        # For other threads.
        self.due: deque[Call] = deque()

    def views(self, pod: Pod) -> tuple[public.Pod, public.Node]:
        queued = self._queued.get(pod.uid)
        view = public.Pod(queued.pod, queued.attempts) if queued else public.Pod(pod)
        return view, public.Node(self._cluster, pod.node_name)

    def reserve(self, profile: Profile, pod: Pod) -> tuple[str, public.Reject] | None:
        """The name of the plugin that rejects it, if one does, and its verdict."""
        reserved: list[BindingCyclePlugin] = []
        self._reserved[pod.uid] = profile, pod, reserved
        for plugin in profile.binding_cycle["reserve"]:
            reserved.append(plugin)
            if verdict := plugin.call("reserve", *self.views(pod)):
                return plugin.name, verdict
        return None

    def unreserve(self, uid: str) -> None:
        if found := self._reserved.pop(uid, None):
            _, pod, reserved = found
            for plugin in reversed(reserved):
                self._reports.checked(plugin.call, "unreserve", *self.views(pod))

    def post_bind(self, uid: str) -> None:
        if found := self._reserved.pop(uid, None):
            profile, pod, _ = found
            plugins, views = profile.binding_cycle["postBind"], self.views(pod)
            self.due += (Call(pod, each, "post_bind", views) for each in plugins)

    def cancel(self, uids: Container[str]) -> None:
        """A call that has not begun must not come after `unreserve`."""
        self.due = deque(call for call in self.due if call.pod.uid not in uids)

    def validate(self) -> None:
        assert self._reserved.keys() <= self._queued.keys()
