"""Write a plugin for tenure. docs/plugins.md is the guide."""

from scheduler.framework.points import Args
from scheduler.framework.public import Node, Plugin, Pod, Reject, Wait, WaitingPod

__all__ = ["Args", "Node", "Plugin", "Pod", "Reject", "Wait", "WaitingPod"]
