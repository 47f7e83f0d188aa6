"""How a simulated cluster is packed: its idle GPUs, and the rack of each node."""

from scheduler.objects.node import HOSTNAME
from scheduler.plugins.fragmentation.plugin import Fragmentation
from scheduler.plugins.topology.racks import rack_levels
from scheduler.plugins.topology.tree import Tree
from scheduler.simulation.capacity.findings import IdleGpus
from scheduler.simulation.world import SimulatedCluster


def idle_gpus(world: SimulatedCluster) -> dict[str, IdleGpus]:
    """By resource. It is empty if every profile has the plugin off."""
    packers = (x for profile in world.engine.profiles.values() for x in profile.packers)
    plugin = next((x for x in packers if isinstance(x, Fragmentation)), None)
    usage = plugin.usage() if plugin else []
    return {x.resource: IdleGpus(x.idle, x.stranded, x.free_nodes) for x in usage}


def racks(world: SimulatedCluster) -> dict[str, str]:
    """By node, its domain at the narrowest level that groups nodes."""
    if not (levels := tuple(x for x in rack_levels(world.profile) if x != HOSTNAME)):
        return {}
    nodes = world.cluster.nodes
    tree = nodes.derived(Tree, levels)
    rows = tree.labelled[-1].nonzero()[0].tolist()
    return {nodes[row].name: tree.name(len(levels) - 1, row) for row in rows}
