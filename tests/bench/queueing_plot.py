"""Rows of bar charts for docs/queueing.svg, which has a place for each benchmark's row."""

from tests.bench.svg import label

WITHOUT, LIMITS, NO_LIMITS, SLURM = "without Backfill", "with limits", "with no limits", "Slurm"
_COLOURS = {WITHOUT: "#a3aebd", LIMITS: "#14467f", NO_LIMITS: "#56b4e9", SLURM: "#e69f00"}
_MIDDLE = 'text-anchor="middle"'


def _panel(title, groups, left, top):
    most = max(x for bars in groups.values() for x in bars.values()) or 1
    base, step = top + 135, 350 / len(groups)
    width = min(28, step / 3.4)
    yield label(left, top, title)
    yield f'<path d="M{left} {base}h350" stroke="#5b6675"/>'
    for i, (name, bars) in enumerate(groups.items()):
        centre = left + step * (i + 0.5)
        yield label(centre, base + 16, name, f'{_MIDDLE} font-size="12"')
        for j, (variant, value) in enumerate(bars.items()):
            x, height = centre + width * (j - len(bars) / 2), 110 * value / most
            outline = f"M{x:.1f} {base}v{-height:.1f}h{width - 1:.1f}V{base}z"
            yield f'<path d="{outline}" fill="{_COLOURS[variant]}"/>'
            figure, size = f"{value:.{int(value < 10)}f}", min(11, round(width * 0.6))
            yield label(x + width / 2, base - height - 4, figure, f'{_MIDDLE} font-size="{size}"')


def row(title, panels, top):
    """Two panels by title, each with values by group and by variant."""
    parts = [label(20, top + 24, title, 'font-weight="600"')]
    shown = dict.fromkeys(x for panel in panels.values() for bars in panel.values() for x in bars)
    for i, variant in enumerate(shown):
        x, name = 20 + 200 * i, variant if variant == SLURM else f"tenure {variant}"
        parts.append(f'<path d="M{x} {top + 36}h14v14h-14z" fill="{_COLOURS[variant]}"/>')
        parts.append(label(x + 20, top + 48, name))
    for i, (name, groups) in enumerate(panels.items()):
        parts += _panel(name, groups, 20 + 390 * i, top + 78)
    return "\n".join([*parts, ""])
