from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import MAX_COLUMNS, Table, keyed
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests

seeded = settings(derandomize=True, database=None, deadline=None)
keys = st.sampled_from("abcde")


def remainder(item, divisor):
    return item % divisor


@seeded
@given(st.lists(st.tuples(keys, st.none() | st.integers(0, 99), st.booleans()), max_size=60))
def test_a_column_that_is_read_now_and_then_equals_one_built_anew(steps):
    table = Table()
    for key, item, look in steps:
        table.put(key, item)
        if look:
            rows = table.all()
            assert rows.ints(remainder, 7).tolist() == [(each or 0) % 7 for each in table.items]
            even = [each is not None and each % 2 == 0 for each in table.items]
            assert rows.values(remainder, 2).among([0]).tolist() == even


def test_churn_and_ever_new_columns_take_bounded_memory():
    table = Table()
    table.put("a", 3)
    assert table.all().ints(remainder, 10**6).tolist() == [3]
    for number in range(5000):
        table.put("a", number)
        assert table.all().values(remainder, 10**7).among([number]).tolist() == [True]
    assert len(table._log) < 1100
    assert len(table.all().values(remainder, 10**7).ids) < 100
    assert table.all().ints(remainder, 10**6).tolist() == [4999]

    for divisor in range(1, 1000):
        table.all().ints(remainder, divisor)
    assert len(table._columns) == MAX_COLUMNS


def test_made_up_keys_read_only_the_rows_that_have_them_and_displace_no_other_column():
    reads = []

    @keyed(tuple)
    def amount(item, key):
        reads.append(key)
        return item.get(key, 0)

    def length(item):
        reads.append("length")
        return len(item)

    table = Table()
    for row in range(1000):
        table.put(str(row), {"common": 1, f"rare-{row}": 2})
    rows = table.all()
    assert (rows.ints(amount, "common").sum(), rows.ints(length).sum()) == (1000, 2000)
    reads.clear()

    for row in range(1000):
        assert not rows.ints(amount, f"absent-{row}").any()
        assert rows.ints(amount, f"rare-{row}").nonzero()[0].tolist() == [row]
    assert (rows.ints(amount, "common").sum(), rows.ints(length).sum()) == (1000, 2000)
    assert reads == [f"rare-{row}" for row in range(1000)]
    assert len(table._columns) < 100


changes = st.lists(
    st.tuples(st.sampled_from(["node", "pod", "nominee"]), keys, st.none() | keys), max_size=15
)


def apply(cluster, steps):
    for what, key, value in steps:
        if what == "node":
            cluster.put_node(key, value and Node(key, {"label": value}))
        else:
            pod = value and Pod(key, "", key, Spec(), Requests({key: 1}, {}, {}), node_name=value)
            getattr(cluster, f"put_{what}")(key, pod)


def picture(cluster):
    tables = (cluster.nodes, cluster.pods, cluster.nominees)
    rows = [{row: item for row, item in enumerate(each.items) if item} for each in tables]
    return rows, [dict(load.requested) for load in cluster.loads], cluster.node_count


@seeded
@given(changes, changes, changes)
def test_nested_trials_leave_every_object_in_its_row(before, outer, inner):
    cluster = Cluster()
    apply(cluster, before)
    first = picture(cluster)
    with cluster.journal.trial():
        apply(cluster, outer)
        second = picture(cluster)
        with cluster.journal.trial():
            apply(cluster, inner)
        assert picture(cluster) == second
    assert picture(cluster) == first
