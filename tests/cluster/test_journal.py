import pytest

from scheduler.cluster.journal import Journal, Journaled


def test_clearing_is_undone_and_leaves_nothing_to_pop():
    journal = Journal()
    items = Journaled(journal)
    items["a"] = 1

    with journal.trial():
        items.clear()
        with pytest.raises(KeyError):
            items.popitem()
    assert dict(items) == {"a": 1}
