from collections import Counter

from tests.parity.judge import EXPECTED, RARE
from tests.parity.sequence import play


def test_tenure_decides_as_kube_scheduler_does(plane):
    """A seed always tells the same story. Pick others if a new generator misses something."""
    lengths = {3: 100, 7: 100, 8: 100, 18: 60}
    tally = sum((play(plane, seed, length) for seed, length in lengths.items()), Counter())
    assert [name for name in EXPECTED if not tally[name] and name not in RARE] == []
