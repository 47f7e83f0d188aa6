"""`tenure explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from scheduler.cli.options import (
    ConfigFile,
    Context,
    Kubeconfig,
    Namespace,
    Now,
    Output,
    clock,
    ending_on,
)
from scheduler.cli.terminal import complain, progress, show, show_json

if TYPE_CHECKING:
    from scheduler.objects.pod import Pod
    from scheduler.simulation.simulate import Simulator


def explain(
    pod: Annotated[str | None, Argument(metavar="POD")] = None,
    namespace: Namespace = None,
    filename: Annotated[
        Path | None,
        Option("--filename", "-f", metavar="FILE", help="A pod or workload not yet submitted."),
    ] = None,
    source: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE", help="Manifests or a snapshot, in place of the cluster."),
    ] = None,
    output: Output = "text",
    now: Now = None,
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say when a pod will start, or why it will not."""
    if not (pod or filename):
        raise typer.BadParameter("give a pod's name, or -f with a file")
    time = clock(now)
    from scheduler.config.errors import ConfigError
    from scheduler.config.load import load_config
    from scheduler.framework.plugin import PluginError
    from scheduler.manifests.sources import from_paths
    from scheduler.simulation import explain as explaining
    from scheduler.simulation.explanation_text import opening, sections
    from scheduler.simulation.simulate import Simulator

    with ending_on(ConfigError, PluginError, OSError), progress() as tell:
        loaded, found = load_config(config), None
        if not source:
            from scheduler.cli.cluster import survey

            tell("listing the cluster")
            found = survey(kubeconfig, context, want_config=config is None)
            loaded = found.config_for("") or loaded
        home = namespace or (found.namespace if found else "default")
        standing = found.items if found else list(from_paths(source or ()))
        asked = list(from_paths([filename] if filename else []))
        while True:
            simulator = Simulator(loaded, time, tell)
            simulator.load(standing)
            complaints = len(simulator.findings.errors)
            subject = _subject(simulator, simulator.load(asked, home), home, pod)
            # Which of several tenures is asked depends on the pod.
            right = found and subject and found.config_for(subject.spec.scheduler_name)
            if not right or right is loaded:
                break
            loaded = right
        warnings = (found.warnings if found else []) + simulator.findings.warnings
        complain("warning", warnings)
        complain("error", simulator.findings.errors)
        if len(simulator.findings.errors) > complaints:
            raise typer.Exit(1)
        if subject is None:
            absent = f"there is no pending or running pod {pod} in the namespace {home}"
            raise ConfigError(absent if pod else f"{filename}: has no pod that would be pending")
        tell("judging")
        installed = found.scheduler_names if found else ()
        answer = explaining.explain(simulator.core, subject, installed, copies=bool(filename))
    if output == "json":
        show_json(answer)
    else:
        show(opening(answer), sections(answer))
    if simulator.findings.errors and source:
        raise typer.Exit(1)


def _subject(
    simulator: "Simulator", arrived: "list[Pod]", namespace: str, name: str | None
) -> "Pod | None":
    if name is None:
        return next(iter(arrived), None)
    name = name.removeprefix("pod/").removeprefix("pods/")
    return simulator.core.pod(name if "/" in name else f"{namespace}/{name}")
