"""An earlier release's `tenure`, from this repository's history, on today's libraries."""

import subprocess
import sys
from pathlib import Path


def released(commit, folder):
    root, program = Path(__file__).parents[2], folder / "tenure"
    archive = subprocess.run(
        ["git", "archive", commit, "scheduler"], cwd=root, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    # A script's own folder comes first on Python's path.
    program.write_text(
        f"#!{sys.executable}\nimport scheduler.cli\n"
        f"assert scheduler.cli.__file__.startswith({str(folder)!r})\nscheduler.cli.main()\n"
    )
    program.chmod(0o755)
    return program
