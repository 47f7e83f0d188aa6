"""The figures of GPUs and of waits, at moments that a real server does not let a test choose."""

from scheduler.service.metrics import Metrics
from scheduler.service.waits import JobStarted
from tests.builders import batch, gang, member, node, pod
from tests.world import World


def scraper(world):
    registry = Metrics(world.engine, lambda: True, "tenure").registry
    return lambda: [
        sample.value
        for family in registry.collect()
        for sample in family.samples
        if sample.name == "tenure_idle_gpus"
    ]


def test_members_that_are_placed_on_trial_take_no_gpus():
    world = World()
    world.add(node("n1", gpu=100))
    idle, during = scraper(world), []
    assert idle() == [100]

    # They differ, so that they are placed one by one.
    for number, manifest in enumerate(gang("g", 70, gpu=1)):
        for container in manifest["spec"].get("containers", ()):
            container["resources"]["requests"]["cpu"] = f"{number}m"
        world.create(manifest)
    for event in world.take_unseen():
        world.engine.observe(*event)
    while world.engine.busy:
        world.engine.step()
        if world.engine.in_cycle and len(world.engine.cluster.pods):
            during += idle()

    assert set(during) == {100}
    assert idle() == [30]


def test_at_most_sixteen_resources_have_series_and_none_without_the_plugin():
    many = node("n1", allocatable={f"vendor-{number}.com/gpu": 1 for number in range(40)})
    off = {"profiles": [{"plugins": {"score": {"disabled": [{"name": "Fragmentation"}]}}}]}
    for config, expected in ((None, [1] * 16), (off, [])):
        world = World(config)
        world.add(many)
        assert scraper(world)() == expected


def test_a_gangs_wait_counts_once_under_its_whole_size(world):
    Metrics(world.engine, lambda: True, "tenure")
    world.add(*gang("g", 2, gpu=8), pod("one", gpu=1), pod("theirs", gpu=9, scheduler="other"))
    world.advance(90)
    world.add(node("n1", gpu=32))
    world.delete("g-0")
    world.add(member("g", 2, gpu=8), pod("none"), pod("pinned", gpu=2, node="n1"))

    assert world.node_of("g-2") == "n1"
    starts = [(x.size, x.waited) for x in world.reports if isinstance(x, JobStarted)]
    assert starts == [("16+", 90), ("1", 90), ("0", 0)]


def test_idle_gpus_count_for_holds_only_as_far_as_holders_ask_for_them(world):
    metrics = Metrics(world.engine, lambda: True, "tenure")

    def total_at(time, leading=True):
        metrics.idle_for_holds.sample(time, leading=leading)
        return metrics.registry.get_sample_value("tenure_hold_idle_gpu_seconds_total")

    world.add(node("n1", gpu=8), node("n2", cpu=1, gpu=8), pod("old", cpu=4, gpu=3, **batch(600)))
    assert (total_at(10), total_at(20)) == (0, 0)
    world.add(pod("modest", cpu=4, gpu=2, **batch(600)))
    assert (total_at(30), total_at(40)) == (0, 20)
    world.add(pod("large", cpu=4, gpu=8, **batch(600)))
    assert (total_at(50), total_at(60, leading=False), total_at(70)) == (40, 90, 90)


def test_a_pod_in_line_is_not_stalled(world, monkeypatch):
    registry = Metrics(world.engine, lambda: True, "tenure").registry
    world.add(node("n1", gpu=8), pod("old", gpu=8, **batch(600)))
    world.add(*(pod(f"p{i}", gpu=8, **batch(600)) for i in range(5)))
    world.advance(100)
    world.add(pod("huge", gpu=9))
    monkeypatch.setattr("time.time", lambda: world.now + 7)

    names = (f"tenure_oldest_{each}_pod_age_seconds" for each in ("pending", "stalled"))
    assert [registry.get_sample_value(x, {"profile": "tenure"}) for x in names] == [107, 7]
