"""A simulation that checks the invariants after every event, and lets a test interfere."""

from collections import deque

from scheduler.cluster.view import View
from scheduler.config.load import parse_config
from scheduler.engine.reports import Rejected
from scheduler.framework.cycle import scores
from scheduler.framework.plugin import PluginError
from scheduler.plugins.external import External
from tests.invariants import validate
from tests.stage import Stage

GATED = {"schedulingGates": [{"name": "stay"}]}


def configured(config=None, plugins=()):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return parse_config(header | (config or {}), "test", plugins=plugins)


def with_args(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


class World(Stage):
    def __init__(self, config=None, plugins=()):
        self.commands = []
        self.reports = []
        # Given a command, may return the Result to answer with instead of applying it.
        self.interfere = lambda command: None
        super().__init__(configured(config, plugins))

    @property
    def plugins(self):
        """The first profile's plugins from other packages, by name."""
        every = next(iter(self.engine.profiles.values())).plugins.values()
        return {each.name: each.instance for each in every if isinstance(each, External)}

    def key(self, name, namespace="default"):
        return name

    def add(self, *manifests):
        """Create the objects, all before the engine's next cycle."""
        for manifest in manifests:
            self.create(manifest)
        self.run()

    def change(self, manifest):
        self.update(manifest)
        self.run()

    def terminate(self, name):
        self._terminate(self.objects["Pod", name])
        self.run()

    def set_phase(self, name, phase):
        self.objects["Pod", name].setdefault("status", {})["phase"] = phase
        self._set(self.objects["Pod", name], "Ready", str(phase == "Running"))
        self.run()

    def take_unseen(self):
        unseen, self._unseen = self._unseen, deque()
        return unseen

    def step(self):
        if worked := super().step():
            validate(self.engine)
        return worked

    def hear(self, report):
        self.reports.append(report)
        # A plugin's error is no defect of the engine.
        if not isinstance(getattr(report, "error", None), PluginError):
            super().hear(report)

    def carry_out(self, command):
        self.commands.append(command)
        self.engine.settle(command, self.interfere(command) or self.apply(command))

    def nominated(self, name):
        return self.objects["Pod", name].get("status", {}).get("nominatedNodeName") or None

    def rejections(self, name=None):
        return sum(
            isinstance(each, Rejected) and name in (None, each.pod.name) for each in self.reports
        )


def plugged(*classes):
    """A world with these plugin classes enabled."""
    enabled = [{"name": each.__name__} for each in classes]
    return World({"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}, classes)


def scored(plugin, *manifests, config=None):
    """The plugin's weighted score on each node for the one pod that is GATED."""
    world = World(config)
    world.add(*manifests)
    (entry,) = world.engine.queue.entries.values()
    found = scores(entry.profile, entry.pod, View(world.engine.cluster))
    return next((score.tolist() for each, score in found.items() if each.name == plugin), None)
