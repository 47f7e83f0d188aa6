"""Jobs that end, and what they are told."""

from scheduler.plugins.holds.slips import Slipped
from tests.builders import pod
from tests.engine.racks import rack
from tests.engine.test_histories import moment
from tests.world import START, World, with_args

HOUR, DAY = 3600, 86400
# What a promise adds to the last end before it.
SLACK = 10


def limited(seconds=None):
    deadline = {"activeDeadlineSeconds": seconds} if seconds else {}
    return {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0} | deadline


def batch(name, gpu=1, seconds=None, **fields):
    return pod(name, gpu=gpu, **limited(seconds) | fields)


def submit(world, *manifests):
    """A second later than the last, so that the order is plain."""
    world.advance(1)
    world.add(*manifests)


def promise(world, name):
    hold = world.hold(name)
    return hold and (moment(hold["startsBy"]) - START if "startsBy" in hold else None, hold["node"])


def slips(world):
    return [each.cause for each in world.reports if isinstance(each, Slipped)]


def cluster(nodes=1, **args):
    world = World(with_args("Backfill", **args))
    world.add(*rack("r", nodes))
    return world


def on(node_name):
    return {"nodeSelector": {"kubernetes.io/hostname": node_name}}
