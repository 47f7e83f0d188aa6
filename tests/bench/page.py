"""Writes figures into their place in docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def table(columns, rows):
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (columns, *rows))
    return "\n".join([next(lines), "|---" * len(columns) + "|", *lines, ""])


def rewrite(part, text, folder):
    print(text)
    begin, end = (f"<!-- {part}: {mark} -->\n" for mark in ("begin", "end"))
    page = (DOCS / "performance.md").read_text()
    folder.mkdir(parents=True, exist_ok=True)
    before, after = page[: page.index(begin)], page[page.index(end) :]
    (folder / "performance.md").write_text(before + begin + text + after)
