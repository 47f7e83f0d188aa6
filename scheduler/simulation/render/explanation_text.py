"""An explanation in words and tables."""

from scheduler.simulation.explain.explanation import MOST_COPIES, Domain, Explanation, Victim
from scheduler.simulation.load.gaps import caveats, gap_sections
from scheduler.simulation.render.sections import Section, listed

_SCORED = 5
_NAMED = 3
_DOMAINS = _JOBS = 10
_PACKED = "A score that only breaks the ties of Fragmentation counts as 0."


def _fate(victim: Victim) -> str:
    if victim.evictable_from == "never":
        return "protected for as long as it is there"
    return f"protected until {victim.evictable_from}" if victim.evictable_from else "can go now"


def opening(found: Explanation) -> list[str]:
    lines = [found.summary, *caveats(found), *found.notes, *filter(None, [found.gang])]
    if found.copies is not None:
        number = "At least " * (found.copies == MOST_COPIES) + f"{found.copies:,}"
        fit = "copy fits" if found.copies == 1 else "copies fit"
        lines.append(f"{number} {fit} without evicting anybody.")
    return lines


def _room(domains: list[Domain]) -> Section:
    best, enough = domains[:_DOMAINS], sum(each.room >= each.needed for each in domains)
    return Section(
        f"Domains with room for its gang: {enough:,} of {len(domains):,}",
        [f"These {_DOMAINS} have the most."] * (len(domains) > _DOMAINS),
        columns=(best[0].label, "room for members"),
        rows=[(each.name, f"{each.room:,} of {each.needed:,}") for each in best],
    )


def sections(found: Explanation) -> list[Section]:
    fitting = [each for each in found.nodes if each.fits]
    fitting.sort(key=lambda each: (each.name != found.node, -(each.score or 0)))
    best, total = fitting[:_SCORED], len(found.nodes)
    plugins = list(best[0].scores) if best else []
    every = [
        *gap_sections(found),
        Section(
            f"Jobs that are ahead of it: {len(found.ahead):,}",
            [f"These {_JOBS} are first."] * (len(found.ahead) > _JOBS),
            columns=("namespace", "job", "pods", "priority", "starts by"),
            rows=[
                (x.namespace, x.name, f"{x.pods:,}", str(x.priority), x.starts_by or "-")
                for x in found.ahead[:_JOBS]
            ],
        ),
        *([_room(found.domains)] if found.domains else []),
        Section(
            f"Nodes that it does not fit: {total - len(fitting):,} of {total:,}",
            columns=("count", "cause", "nodes"),
            rows=[
                (
                    f"{len(x.nodes):,}",
                    ": ".join(filter(None, (x.reason, x.detail))),
                    listed(x.nodes, _NAMED),
                )
                for x in found.causes
            ],
        ),
        Section(
            "Nearest misses",
            columns=("node", "needs"),
            rows=[(each.node, "; and ".join(each.changes)) for each in found.nearest],
        ),
        Section(
            f"Nodes that it fits: {len(fitting):,} of {total:,}",
            [f"These {_SCORED} score best."] * (len(fitting) > _SCORED)
            + [_PACKED] * ("Fragmentation" in plugins),
            columns=("plugin", *(each.name for each in best)),
            rows=[(name, *(str(each.scores[name]) for each in best)) for name in plugins]
            + [("total", *(str(each.score) for each in best))] * bool(best),
        ),
        Section(
            "In its way" if found.answer == "never" else "Victims",
            columns=("pod", "node", "priority", "when"),
            rows=[
                (f"{x.namespace}/{x.name}", x.node, str(x.priority), _fate(x))
                for x in found.victims
            ],
        ),
        Section(
            "Room that is held for earlier pods",
            columns=("node", "pod", "priority", "until"),
            rows=[
                (x.node, f"{x.namespace}/{x.name}", str(x.priority), x.until or "it starts")
                for x in found.holds
            ],
        ),
        Section("The scheduler's message", [found.message] * bool(found.message)),
    ]
    return [each for each in every if each.rows or each.sentences]
