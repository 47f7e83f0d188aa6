"""The figures of GPUs, at moments that a real server does not let a test choose."""

from scheduler.service.metrics import Metrics
from tests.builders import gang, node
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
