"""`tenure simulate`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scheduler.cli.options import Context, Kubeconfig, Now, Output, clock, ending_on
from scheduler.cli.terminal import complain, progress, show, show_json

PENDING = 3


def simulate(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help="Manifests, folders of them, or - for standard input."),
    ] = None,
    live: Annotated[bool, Option("--live", help="Start from the cluster as it is.")] = False,
    drain: Annotated[
        list[str] | None, Option(metavar="NODE", help="Move its pods. May be repeated.")
    ] = None,
    scale_up: Annotated[
        Path | None, Option(metavar="TEMPLATE", help="Add nodes like the one in this file.")
    ] = None,
    scale_down: Annotated[
        bool, Option("--scale-down", help="Find nodes that can be emptied together.")
    ] = False,
    replay: Annotated[
        bool, Option("--replay", help="Run annotated pods, or a table of jobs, through time.")
    ] = False,
    variant: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also replay with these objects on top. May be repeated."),
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write a web page.")] = None,
    fail_on_pending: Annotated[
        bool,
        Option("--fail-on-pending", help=f"Exit with {PENDING} unless every pod is surely placed."),
    ] = False,
    output: Output = "text",
    now: Now = None,
    config: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A KubeSchedulerConfiguration. --replay compares several."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show where pending pods would go. Nothing is written to a cluster."""
    if not (files or live):
        raise typer.BadParameter("give a file, a folder, - for standard input, or --live")
    if (kubeconfig or context) and not live:
        raise typer.BadParameter("--kubeconfig and --context need --live")
    time, configs = clock(now), config or []
    if replay:
        if live or drain or scale_up or scale_down:
            raise typer.BadParameter("--replay takes no --live, --drain or --scale-*")
        from scheduler.cli.replay import compare

        runs = compare(files or (), configs, variant or (), time if now else None, output, report)
        unplaced = any(run.pending or run.not_simulated or run.assumptions for run in runs)
        raise typer.Exit(PENDING if fail_on_pending and unplaced else 0)
    if variant or len(configs) > 1:
        raise typer.BadParameter("--variant and a second --config need --replay")
    from scheduler.config.errors import ConfigError
    from scheduler.config.load import load_config
    from scheduler.framework.points import PluginError
    from scheduler.manifests.sources import Item, from_paths
    from scheduler.simulation.capacity.simulate import Simulator
    from scheduler.simulation.render.findings_text import headline, sections

    with ending_on(ConfigError, PluginError, OSError), progress() as tell:
        loaded, standing, warnings = load_config(*configs), list[Item](), list[str]()
        namespace, config_error = "default", ""
        if live:
            from scheduler.cli.cluster import survey

            tell("listing the cluster")
            found = survey(kubeconfig, context, want_config=not configs)
            standing, warnings, namespace = found.items, found.warnings, found.namespace
            loaded, config_error = found.config or loaded, found.config_error
        simulator = Simulator(loaded, time, tell)
        simulator.findings.warnings += warnings
        references = simulator.loader.references
        references.live, references.config_error = live, config_error
        template = simulator.template(scale_up) if scale_up else None
        simulator.load(chain(standing, from_paths(files or ())), namespace)
        errors = simulator.findings.errors
        if errors and not (simulator.world.cluster.node_count or simulator.world.pending()):
            # Nothing is left to simulate.
            complain("error", errors)
            raise typer.Exit(1)
        try:
            findings = simulator.run(drain or (), template, scale_down)
        finally:
            complain("warning", simulator.findings.warnings)
            complain("error", errors)
    if output == "json":
        show_json(findings)
    else:
        show([headline(findings)], sections(findings))
    if report:
        from scheduler.simulation.render.report import page

        with ending_on(OSError):
            report.write_text(page(findings), encoding="utf-8")
    if findings.errors:
        raise typer.Exit(1)
    pending = any(pod.node is None for pod in findings.pods)
    objections = any(drain.objections for drain in findings.drains)
    if fail_on_pending and (
        pending or objections or findings.not_simulated or findings.assumptions
    ):
        raise typer.Exit(PENDING)
