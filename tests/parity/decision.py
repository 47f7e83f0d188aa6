"""What a scheduler made of one pod, in a form that both can be brought to."""

import re
from dataclasses import dataclass, field


@dataclass
class Decision:
    # For a pod that fits on the node that it is nominated to, that node alone.
    feasible: set[str] = field(default_factory=set)
    # Weighted, by plugin and node, without zeros. Nothing is scored if there is no choice.
    scores: dict[tuple[str, str], int] = field(default_factory=dict)
    # "0/3 nodes are available: <counts and reasons>"
    refusal: str = ""
    nominated: str = ""
    victims: set[str] = field(default_factory=set)
    # Any of the best is right.
    node: str = field(default="", compare=False)
    # What tenure would write on that node, by claim. A volume is its name, or "" if it is to be
    # made, and the claim's UID.
    volumes: dict[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    allocations: dict[str, dict] = field(default_factory=dict, compare=False)
    gives_back: bool = field(default=False, compare=False)

    def best(self, without=None):
        """The nodes with the highest total, if need be with one plugin left out."""
        totals = dict.fromkeys(self.feasible, 0)
        for (plugin, node), score in self.scores.items():
            totals[node] += score * (plugin != without)
        return {node for node, total in totals.items() if total == max(totals.values())}


def first_sentence(message):
    return re.split(r"\.(?: |$)", message)[0]
