from collections import Counter

from tests.parity.judge import EXPECTED
from tests.parity.sequence import play


def test_tenure_decides_as_kube_scheduler_does(plane):
    """A seed always tells the same story. Pick others if a new generator misses something."""
    tally = sum((play(plane, seed, decisions=100) for seed in (1, 2, 3)), Counter())
    assert [name for name in EXPECTED if not tally[name]] == []
