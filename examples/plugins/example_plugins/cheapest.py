from scheduler.plugin import Args, Node, Plugin, Pod


class CheapestArgs(Args, frozen=True):
    highest_price: float
    label: str = "example.com/price"

    def __post_init__(self) -> None:
        if not self.highest_price > 0:
            raise ValueError("highestPrice: must be above 0")


class Cheapest(Plugin):
    """Prefers the nodes with the lowest price in a label."""

    Args = CheapestArgs
    args: CheapestArgs

    def score(self, pod: Pod, node: Node) -> int:
        try:
            share = float(node.labels[self.args.label]) / self.args.highest_price
        except (KeyError, ValueError):
            # Raising for one odd node would fail every pod that fits there.
            return 0
        return round(100 * (1 - share)) if 0 <= share <= 1 else 0
