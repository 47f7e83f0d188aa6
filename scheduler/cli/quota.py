"""`tenure quota`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from scheduler.cli.options import ConfigFile, Context, Kubeconfig, Now, Output, clock, ending_on
from scheduler.cli.terminal import complain, progress, show, show_json


def quota(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Only the quotas that cover this namespace.")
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
    """Show each team's guarantee, use, borrowing, lending and waiting jobs."""
    time = clock(now)
    from scheduler.cli.loading import loaded
    from scheduler.config.errors import ConfigError
    from scheduler.framework.points import PluginError
    from scheduler.objects.elastic_quota import QUOTAS
    from scheduler.simulation.render.quota_text import quota_section
    from scheduler.simulation.render.sections import counted

    with ending_on(ConfigError, PluginError, OSError), progress() as tell:
        simulator, _ = loaded(source, config, kubeconfig, context, time, tell)
        quotas = [x for x in simulator.world.quotas() if namespace in (None, *x.namespaces)]
        findings = simulator.findings
        complain("warning", findings.warnings)
        complain("error", findings.errors)
        if QUOTAS.name in simulator.loader.references.unlisted:
            raise ConfigError("permission to list elasticquotas in all namespaces is missing")
    if output == "json":
        show_json({"time": findings.now, "quotas": quotas})
    else:
        show([f"{counted(len(quotas), QUOTAS.name)}."], [quota_section(quotas)] * bool(quotas))
    raise typer.Exit(bool(findings.errors and source))
