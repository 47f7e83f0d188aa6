import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.commands import invoke

CHECKOUT = Path(__file__).parents[2]


def blocks(language, *pages):
    text = "".join((CHECKOUT / page).read_text() for page in pages)
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


PROGRAM = "\n".join(blocks("python", "docs/library.md"))


@pytest.mark.parametrize(
    "block",
    blocks("console", "docs/simulate.md", "docs/troubleshoot.md"),
    ids=lambda x: x[9:60],
)
def test_a_command_prints_what_is_shown(block, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    command, shown = block.split("\n", 1)
    printed = invoke(*command.split()[2:]).output
    start, cut, _ = shown.partition("...\n")
    assert (printed[: len(start)] if cut else printed) == start


def test_the_librarys_examples_run(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    assert "simulation.revert()" in PROGRAM
    exec(PROGRAM, {})


@pytest.mark.full
def test_a_users_program_type_checks_and_a_mistake_does_not(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(f"{PROGRAM}\nsimulation.pods_on('n1')[0].nmae\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", program]
    lines = subprocess.run(mypy, cwd=CHECKOUT, capture_output=True, text=True).stdout.splitlines()

    assert [line.partition("error: ")[2] for line in lines[:-1]] == [
        '"Pod" has no attribute "nmae"  [attr-defined]'
    ]
