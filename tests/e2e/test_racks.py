"""Packing and racks, with default settings."""

from tests.builders import pod, priority_class
from tests.e2e.onlooker import PATIENCE
from tests.e2e.test_gangs import sweeper  # noqa: F401
from tests.engine.racks import job, racks
from tests.rig import eventually


def test_small_work_leaves_a_whole_rack_and_a_gang_evicts_only_in_one(api, kubelets, tenure, see):
    def racks_of(*names):
        eventually(lambda: all(map(api.node_of, names)), PATIENCE)
        return {api.node_of(name)[0] for name in names}

    api.create(*racks(a=3, b=3), priority_class("middle", 50), priority_class("high", 100))
    tenure()
    api.create(*(pod(f"nb{n}", gpu=1, cpu=4, terminationGracePeriodSeconds=1) for n in range(8)))
    (used,) = racks_of(*(f"nb{n}" for n in range(8)))
    assert len({api.node_of(f"nb{n}") for n in range(8)}) == 1

    # Were it the notebooks' equal, the seconds that each has run would decide who is evicted.
    api.create(*job(3, wish={"required": "rack"}, priority_class="middle"))
    assert racks_of("g-0", "g-1", "g-2") == {"a", "b"} - {used}
    assert [api.node_of(f"g-{n}")[-1] for n in range(3)] == ["0", "1", "2"]

    kueue = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    api.create(*job(3, "late", annotations=kueue))
    words = f"needs 3 in one rack; the best, {used}, has room for 2"
    eventually(lambda: words in str(api.get("Pod", "late-0")["status"]))

    api.create(*job(3, "urgent", annotations=kueue, priority_class="high"))
    assert racks_of("urgent-0", "urgent-1", "urgent-2") == {used}
    assert all(api.node_of(f"g-{n}") for n in range(3))
