"""Which nodes can go together. It is greedy: the emptiest is tried first."""

from collections.abc import Callable, Container

from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod
from scheduler.scheduling import messages
from scheduler.simulation.capacity.drain import Drainer, largest_first, unowned, why_unpacked
from scheduler.simulation.capacity.findings import KeptNode, Move, ScaleDown
from scheduler.simulation.capacity.out_of_line import out_of_line
from scheduler.simulation.world import SimulatedCluster


def scale_down(
    world: SimulatedCluster,
    drainer: Drainer,
    placed: Container[str],
    stuck: Container[str],
    progress: Callable[[str], object],
) -> tuple[ScaleDown, list[Pod]]:
    """Removes them from the simulation. Also returns the pods that it has moved.

    `placed` has the pods that it has placed itself, and `stuck` the nodes whose drain fails.
    """
    # A node that is emptied for a waiting job is not spare, and takes no pod of another node.
    held = {x.pod.node_name: messages.held(x, None) for x in world.cluster.reservations.values()}
    # Those that are still pending must not take the room.
    for pod in world.pending():
        world.remove_pod(pod)
    nodes = [node for node in world.cluster.nodes if node.name]
    nodes.sort(key=lambda node: (_load(node, drainer.movable(node.name)), node.name))
    for name in held:
        drainer.cordon(name)
    found, moved = ScaleDown([], [], [], []), dict[str, Pod]()
    for i, node in enumerate(nodes):
        progress(f"emptying node {i + 1:,} of {len(nodes):,}")
        name, pods = node.name, drainer.movable(node.name)
        world.engine.fork()
        # A pod that is here only on paper is not disrupted by going somewhere else.
        fresh = [pod for pod in pods if pod.key not in moved and pod.key not in placed]
        failing = "Its drain would not go through." * (name in stuck) or held.get(name)
        if reason := failing or _empty(world, drainer, node, pods, fresh):
            world.engine.revert()
            found.kept.append(KeptNode(name, reason))
        else:
            world.cluster.journal.commit()
            found.nodes.append(name)
            moved |= {pod.key: pod for pod in fresh}
    for node in nodes:
        if node.name in held:
            world.put(NODES, node.name, node)
    for key, pod in sorted(moved.items()):
        now = world.pod(key)
        assert now is not None
        found.moves.append(Move(pod.namespace, pod.name, pod.node_name, now.node_name))
    found.nodes.sort()
    found.kept.sort(key=lambda each: each.name)
    found.notes += unowned(list(moved.values()))
    return found, list(moved.values())


def _load(node: Node, pods: list[Pod]) -> float:
    """The largest share of any resource that would have to move."""
    shares = (
        sum(pod.requests.amounts.get(resource, 0) for pod in pods) / amount
        for resource, amount in node.allocatable.items()
        if amount
    )
    return max(shares, default=0)


def _empty(
    world: SimulatedCluster, drainer: Drainer, node: Node, pods: list[Pod], fresh: list[Pod]
) -> str:
    """Says why it cannot be done, if so."""
    if objections := [*drainer.spend_budgets(fresh), *drainer.protections(fresh)]:
        return " ".join(objections)
    world.remove_node(node.name)
    drainer.recreate(largest_first(pods, node))
    with out_of_line(world, pods):
        world.run()
    stranded = (
        f"Pod {pod.key} would stay Pending: {why_unpacked(world, pod)}" for pod in world.pending()
    )
    return next(stranded, "")
