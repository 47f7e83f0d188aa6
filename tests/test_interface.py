"""The docs list the public interface, so nothing joins or leaves it unnoticed."""

import re
from importlib import import_module
from pathlib import Path

import typer.main
import yaml

from scheduler.cli import app

ROOT = Path(__file__).parents[1]


def listed(page, heading):
    """The quoted names in each row's second cell, by the first name in its first."""
    section = (ROOT / "docs" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([^`]+)`[^|]*\|([^|]*)", section, re.MULTILINE)
    return {first: re.findall("`([^`]+)`", second) for first, second in rows}


def test_the_page_has_what_the_modules_export():
    modules = ("scheduler", "scheduler.plugin", "scheduler.testing")
    assert listed("interface.md", "Python") == {x: import_module(x).__all__ for x in modules}


def test_the_page_has_every_command_and_flag():
    assert listed("interface.md", "Commands") == {
        name: sorted(flag for each in command.params for flag in each.opts if flag[0] == "-")
        for name, command in typer.main.get_command(app).commands.items()
    }


def test_every_value_of_the_chart_is_described():
    page = (ROOT / "docs/install.md").read_text()
    values = yaml.safe_load((ROOT / "charts/tenure/values.yaml").read_text())
    assert [name for name in values if not re.search(rf"`{name}[`.]", page)] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_relative_link_leads_to_a_file_and_a_heading():
    folders = ("charts", "deploy", "docs", "examples", "scheduler", "tests")
    pages = [*ROOT.glob("*.md"), *(x for each in folders for x in (ROOT / each).rglob("*.md"))]
    broken = []
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []
