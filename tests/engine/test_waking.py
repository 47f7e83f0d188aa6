from scheduler.framework.commands import SetStatus
from scheduler.objects.node import NODES, Node
from tests.builders import container, node, pod, sidecar, taint


def test_only_its_own_pods_are_scheduled_but_all_are_counted(world):
    world.add(node("n1", cpu=2), pod("standing", cpu=1, node="n1", scheduler="other"))
    world.add(pod("theirs", cpu=1, scheduler="other"), pod("a", cpu=1), pod("b", cpu=1))
    world.advance(5)  # Ours give way first.

    assert [world.node_of(name) for name in ("theirs", "a", "b")] == [None, "n1", None]


def test_a_pod_that_was_seen_before_its_node_is_counted(world):
    world.add(pod("standing", cpu=4, node="n1"), pod("p", cpu=1))
    assert world.message("p") == "no nodes available to schedule pods"

    world.add(node("n1"))
    world.advance(2)
    assert world.message("p").startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_a_gated_pod_is_left_alone_until_its_last_gate_goes(world):
    world.add(node("n1"), pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    world.change(pod("p", schedulingGates=[{"name": "b"}]))
    assert world.commands == []

    world.change(pod("p"))
    assert world.node_of("p") == "n1"


def test_a_large_tainted_node_helps_when_the_taint_goes_and_not_before(world):
    world.add(node("small", cpu=1), pod("p", cpu=2))
    world.add(node("large", cpu=8, taints=[taint("new")]))
    assert world.rejections("p") == 1

    world.change(node("large", cpu=8))
    assert world.node_of("p") == "large"


def test_a_message_is_renewed_after_a_node_change_that_does_not_help(world):
    world.add(node("small", cpu=1), pod("p", cpu=2))
    world.add(node("large", cpu=8, taints=[taint("new")]))
    world.advance(3600)

    assert world.rejections("p") == 2
    assert world.message("p") == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s). "
        "No node that the pod may use is large enough: "
        "the pod asks for 2 cpu and the largest has 1."
    )


def test_an_unchanged_status_is_not_written_again(world):
    world.add(node("n1", cpu=1), pod("p", cpu=2))
    world.change(node("n1", cpu=1, labels={"a": "b"}))
    world.advance(10)
    world.restart()

    assert world.rejections("p") == 3
    assert [type(command) for command in world.commands] == [SetStatus]


def test_uncordoning_relabelling_and_growing_a_node_each_wake_their_pod(world):
    world.add(node("n1", unschedulable=True), pod("any"))
    world.change(node("n1"))
    assert world.node_of("any") == "n1"

    world.add(pod("picky", nodeSelector={"disk": "ssd"}), pod("gpu", gpu=1))
    world.change(node("n1", labels={"disk": "ssd"}))
    assert (world.node_of("picky"), world.node_of("gpu")) == ("n1", None)
    world.change(node("n1", gpu=1))
    assert world.node_of("gpu") == "n1"


def test_a_pod_that_gains_a_toleration_is_tried_again(world):
    world.add(node("n1", taints=[taint("gpu")]), pod("p"))
    world.change(pod("p", tolerations=[{"key": "gpu", "operator": "Exists"}]))
    assert world.node_of("p") == "n1"


def test_a_standing_pod_that_shrinks_makes_room(world):
    world.add(node("n1", cpu=2), pod("standing", cpu=2, node="n1"), pod("p", cpu=1))
    world.change(pod("standing", cpu=1))
    assert world.node_of("p") == "n1"


def test_a_sidecars_host_port_is_held_and_an_init_containers_is_not(world):
    ports = [{"containerPort": 80, "hostPort": 8081}]
    world.add(node("n1"), pod("standing", node="n1", initContainers=[sidecar(ports=ports)]))
    world.add(pod("side", initContainers=[sidecar(ports=ports)]))
    world.add(pod("init", initContainers=[container("init", ports=ports)]))
    assert (world.node_of("side"), world.node_of("init")) == (None, "n1")

    world.delete("standing")
    assert world.node_of("side") == "n1"


def test_freed_room_goes_to_the_oldest_pod_of_the_highest_priority_at_the_cost_of_one_cycle(world):
    world.add(node("n1", cpu=1), pod("standing", cpu=1, node="n1", priority=9))
    world.add(*(pod(f"low-{n}", cpu=1) for n in range(20)))
    world.add(pod("older", cpu=1, priority=1))
    world.advance(1)
    world.add(pod("newer", cpu=1, priority=1))
    world.delete("standing")

    assert world.node_of("older") == "n1"
    assert world.rejections() == 22


def test_room_for_several_wakes_as_many(world):
    world.add(node("n1", cpu=3), pod("standing", cpu=3, node="n1"))
    world.add(*(pod(f"p{n}", cpu=1) for n in range(5)))
    world.delete("standing")

    assert [world.node_of(f"p{n}") for n in range(5)] == ["n1", "n1", "n1", None, None]


def test_room_on_a_node_that_a_pod_cannot_use_does_not_wake_it(world):
    world.add(node("ours", cpu=1, labels={"pool": "a"}), node("theirs", cpu=1))
    world.add(pod("a", cpu=1, node="ours"), pod("b", cpu=1, node="theirs"))
    world.add(pod("p", cpu=1, nodeSelector={"pool": "a"}))
    world.delete("b")
    world.advance(3600)

    assert world.rejections("p") == 1


def test_absurd_requests_wait_while_others_bind(world):
    world.add(node("n1"), pod("memory", memory="50E"), pod("cpu", cpu="10P"), pod("p", cpu=1))

    assert [world.node_of(name) for name in ("memory", "cpu", "p")] == [None, None, "n1"]
    assert world.message("memory").endswith(
        "asks for at least 8Pi memory and the largest has 32Gi."
    )


def test_a_node_with_absurd_pods_is_full_until_both_have_gone_and_then_empty(world):
    world.add(node("n1"), pod("a", memory="8Ei", node="n1"), pod("b", memory="8Ei", node="n1"))
    world.add(pod("p", memory="32Gi"))
    world.delete("a")
    assert world.node_of("p") is None
    world.delete("b")
    assert world.node_of("p") == "n1"


def test_a_pod_that_cannot_be_read_fills_its_node_and_is_no_victim(world):
    world.add(node("n1"), pod("odd", cpu="lots", node="n1"), pod("p", priority=2 * 10**9))
    assert (world.node_of("p"), world.evicted) == (None, [])

    world.delete("odd")
    assert world.node_of("p") == "n1"


def test_a_constraint_that_is_not_supported_is_named_and_never_ignored(world):
    world.add(node("n1"), pod("p", workloadRef={"name": "w"}))
    world.add(pod("plain", volumes=[{"name": "v", "emptyDir": {}}]))

    assert world.node_of("plain") == "n1"
    assert world.message("p") == (
        "0/1 nodes are available: tenure does not support spec.workloadRef."
    )


def test_changes_do_not_pile_up_while_the_engine_gets_no_turn(world):
    world.add(node("n1", cpu=1), pod("p", cpu=2))
    for number in range(5000):
        world.engine.observe(NODES, "n2", Node("n2", {"number": str(number)}))
    assert len(world.engine.queue._offers) < 2100


def test_a_late_reply_to_an_old_status_does_not_cancel_a_newer_one(world):
    world.paused = True
    world.add(node("n1", cpu=1), pod("p", cpu=2))
    first = world.engine.next_command(urgent=False)
    reply = world.apply(first)
    world.add(node("n2", cpu=1))
    world.advance(2)
    second = world.engine.next_command(urgent=False)
    world.delete("n2", "Node")
    world.advance(2)
    world.engine.settle(first, reply)
    world.engine.settle(second, world.apply(second))
    world.paused = False
    world.run()

    assert world.message("p").startswith("0/1 nodes")
