"""A simulation of files or of the live cluster, for the commands that only ask about it."""

from collections.abc import Callable
from pathlib import Path

from scheduler.config.load import load_config
from scheduler.manifests.sources import from_paths
from scheduler.simulation.capacity.simulate import Simulator


def loaded(
    source: list[Path] | None,
    config: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    time: float,
    tell: Callable[[str], object],
) -> tuple[Simulator, str]:
    """With the user's own namespace."""
    given = load_config(config)
    if source:
        simulator = Simulator(given, time, tell)
        simulator.load(from_paths(source))
        return simulator, "default"
    from scheduler.cli.cluster import survey

    tell("listing the cluster")
    found = survey(kubeconfig, context, want_config=config is None)
    simulator = Simulator(found.config or given, time, tell)
    references = simulator.loader.references
    references.live, references.config_error = True, found.config_error
    simulator.findings.warnings += found.warnings
    simulator.load(found.items)
    return simulator, found.namespace
