"""Plugins that a test makes on the spot."""

from scheduler.plugin import Plugin
from tests.builders import node, pod


def plugin(name="Mine", **methods):
    return type(name, (Plugin,), methods)


def crowded():
    """Two nodes, each full with a pod that can be preempted."""
    nodes = [node("n1", cpu=1), node("n2", cpu=1)]
    return [*nodes, pod("low", cpu=1, node="n1"), pod("lower", cpu=1, node="n2", priority=-1)]
