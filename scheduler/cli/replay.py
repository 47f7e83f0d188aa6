"""`tenure simulate --replay`."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import typer

from scheduler.cli.options import ending_on
from scheduler.cli.terminal import complain, progress, show, show_json
from scheduler.config.errors import ConfigError
from scheduler.config.load import load_config
from scheduler.framework.points import PluginError
from scheduler.manifests.sources import from_paths
from scheduler.simulation.render.comparison import headline, sections
from scheduler.simulation.replay.record import Replay
from scheduler.simulation.replay.run import Replayer
from scheduler.simulation.replay.scenario import Scenario


def _names(paths: Sequence[Path]) -> dict[Path, str]:
    """As short as tells them apart."""
    short = len({path.stem for path in paths}) == len(set(paths))
    return {path: (short and path.stem) or str(path) for path in paths}


def _runs(
    files: Sequence[Path], configs: Sequence[Path], variants: Sequence[Path], now: float | None
) -> list[Replay]:
    with ending_on(ConfigError, PluginError, OSError), progress() as tell:
        tell("reading")
        items, names = list(from_paths(files)), _names([*configs, *variants])
        loaded = [(names[x], load_config(x)) for x in configs] or [("", load_config())]
        layers = [("", []), *((names[x], list(from_paths([x]))) for x in variants)]
        # All are read first, so that a mistake in the last does not wait for the others to run.
        scripts = [
            (
                " + ".join(filter(None, (first, second))) or "base",
                Scenario(items, layer, config, now),
            )
            for (first, config), (second, layer) in product(loaded, layers)
        ]
        if errors := [error for _, scenario in scripts for error in scenario.errors]:
            complain("error", list(dict.fromkeys(errors)))
            raise typer.Exit(1)
        return [Replayer(scenario).run(name, tell) for name, scenario in scripts]


def compare(
    files: Sequence[Path],
    configs: Sequence[Path],
    variants: Sequence[Path],
    now: float | None,
    output: str,
    report: Path | None,
) -> list[Replay]:
    runs = _runs(files, configs, variants, now)
    warnings = list(dict.fromkeys(each for run in runs for each in run.warnings))
    complain("warning", warnings)
    if output == "json":
        show_json({"runs": runs})
    else:
        show([headline(runs)], sections(runs))
    if report:
        from scheduler.simulation.render.timeline import page

        with ending_on(OSError):
            report.write_text(page(runs, warnings), encoding="utf-8")
    return runs
