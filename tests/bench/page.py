"""Writes figures into their place in docs/performance.md, or in a plot."""

from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def table(columns, rows):
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (columns, *rows))
    return "\n".join([next(lines), "|---" * len(columns) + "|", *lines, ""])


def rewrite(part, text, folder, name="performance.md"):
    if name.endswith(".md"):
        print(text)
    begin, end = (f"<!-- {part}: {mark} -->\n" for mark in ("begin", "end"))
    page = (DOCS / name).read_text()
    folder.mkdir(parents=True, exist_ok=True)
    before, after = page[: page.index(begin)], page[page.index(end) :]
    (folder / name).write_text(before + begin + text + after)
