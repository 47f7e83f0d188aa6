"""Writes the table and the chart of docs/performance.md from what `make bench` saved as JSON."""

import json
import sys
from pathlib import Path
from statistics import median

from tests.bench.svg import label, picture

PAGE = Path(__file__).parents[2] / "docs/performance.md"
BEGIN, END = "<!-- figures: begin -->\n", "<!-- figures: end -->"
RATE, WITH_EVENTS, CPU, MEMORY = FIELDS = (
    "pods_per_second",
    "pods_per_second_with_events",
    "cpu_ms_per_pod",
    "peak_mib",
)
KUBE = "kube-scheduler"
PUBLISHED = (
    *("basic", "trace", "spread", "anti", "prefer"),
    *("varied", "preempt", "full", "volumes", "devices"),
)
COLOURS = {KUBE: "#a3aebd", "tenure": "#14467f", "limit": "#e69f00"}


def _ratios(runs, field, other):
    return [a[field] / b[field] for a, b in zip(runs["tenure"], runs[other], strict=True)]


def _figure(value):
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def _ratio(value):
    return f"{value:.{1 if value >= 10 else 2 if value >= 0.2 else 3}f}"


def _cell(runs, field, other):
    if other not in runs:
        return ""
    ratios = _ratios(runs, field, other)
    text = _ratio(median(ratios))
    if field in (RATE, CPU) and len(ratios) > 1:
        text += f" ({_ratio(min(ratios))}-{_ratio(max(ratios))})"
    return text


def table(results):
    rows = [
        "| workload | pods/s | CPU ms per pod | peak MiB | the limit: rate | CPU "
        "| kube-scheduler: rate | with Events | CPU | memory |",
        "|---" * 10 + "|",
    ]
    for name, runs in results.items():
        cells = [_figure(median(run[x] for run in runs["tenure"])) for x in (RATE, CPU, MEMORY)]
        cells += [_cell(runs, x, "limit") for x in (RATE, CPU)]
        cells += [_cell(runs, x, KUBE) for x in FIELDS]
        rows.append(f"| `{name}` | {' | '.join(cells)} |")
    return "\n".join(rows) + "\n"


def chart(results):
    rates = {
        (name, who): median(run[RATE] for run in figures)
        for name, runs in results.items()
        for who, figures in runs.items()
    }
    scale, parts = 620 / max(rates.values()), [label(20, 26, "Pods/s", 'font-weight="600"')]
    for x, (who, colour) in zip((100, 240, 330), COLOURS.items(), strict=True):
        parts += [f'<path d="M{x} 14h14v14h-14z" fill="{colour}"/>', label(x + 20, 26, who)]
    for i, name in enumerate(results):
        parts.append(label(20, 68 + 48 * i, name))
        for j, (who, colour) in enumerate(COLOURS.items()):
            if rate := rates.get((name, who)):
                y, width = 44 + 48 * i + 13 * j, scale * rate
                parts.append(f'<path d="M100 {y}h{width:.1f}v12H100z" fill="{colour}"/>')
                parts.append(label(104 + width, y + 10, f"{rate:.0f}", 'font-size="11"'))
    return picture(parts, 48 + 48 * len(results))


def main(paths):
    documents = [json.loads(Path(each).read_text()) for each in paths]
    if any(each["scale"] != 1 for each in documents):
        sys.exit("Only figures at scale 1 are published.")
    saved = {name: runs for each in documents for name, runs in each["workloads"].items()}
    if missing := [name for name in PUBLISHED if name not in saved]:
        sys.exit(f"The whole table is written anew. Give results for {', '.join(missing)} too.")
    results = {name: saved[name] for name in PUBLISHED}
    page = PAGE.read_text()
    PAGE.write_text(page[: page.index(BEGIN)] + BEGIN + table(results) + page[page.index(END) :])
    PAGE.with_suffix(".svg").write_text(chart(results))


if __name__ == "__main__":
    main(sys.argv[1:])
