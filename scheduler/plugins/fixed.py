"""Plugins that a configuration may name, but whose work is built into the engine."""

from scheduler.framework.points import Plugin


class PrioritySort(Plugin):
    """The queue's order: by priority, then by age."""

    points = ("queueSort",)


class NodeName(Plugin):
    """Never has anything to reject: a pod that names its node is not queued."""

    points = ("filter",)


class DefaultBinder(Plugin):
    """Posts the Binding."""

    points = ("bind",)
