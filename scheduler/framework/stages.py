"""A plugin that takes part between a pod's placement and its Binding."""

from abc import abstractmethod
from typing import Any

from scheduler.framework.extension import Host
from scheduler.framework.plugin import Plugin


class Stages(Plugin):
    @abstractmethod
    def attach(self, host: Host) -> None:
        """Called once, before anything else."""

    @abstractmethod
    def call(self, method: str, *args: object) -> Any:
        """A method of `extension.Plugin`. Raises PluginError."""
