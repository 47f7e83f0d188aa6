"""Write a plugin for tenure. docs/plugins.md is the guide."""

from scheduler.framework.extension import Node, Plugin, Pod, Reject, Wait, WaitingPod
from scheduler.framework.plugin import Args

__all__ = ["Args", "Node", "Plugin", "Pod", "Reject", "Wait", "WaitingPod"]
