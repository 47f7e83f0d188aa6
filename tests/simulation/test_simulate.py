import os
import subprocess

import pytest

from scheduler.scheduling import trial
from tests.builders import (
    HOSTNAME,
    affinity,
    disruption_budget,
    gang,
    node,
    pod,
    priority_class,
    taint,
    term,
)
from tests.rig.schedulers import TENURE
from tests.simulation.commands import NOW, fates, invoke, owned, simulate, written

WEB = {"app": "web"}
BATCH = priority_class("batch", 1, minimum=1000, seconds=600)
PROTECTED = (
    "Pod default/p on node a is protected by PriorityClass batch until 2030-01-01T12:10:00Z."
)


def replica(name, where, **fields):
    return pod(name, node=where, labels=WEB, metadata=owned(), **{"cpu": 1} | fields)


def daemon_set(name, **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, **fields)["spec"]}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def scale_up(tmp_path):
    def run(objects, **template):
        path = written(tmp_path, node("new", **template))
        return simulate(objects, "--scale-up", path)["scaleUp"]

    return run


def test_pods_of_any_scheduler_are_placed_and_victims_go_at_once():
    old = pod("old", cpu=4, node="a", terminationGracePeriodSeconds=600)
    urgent = pod("urgent", cpu=3, priority_class="high", scheduler="other")
    found = simulate([node("a"), priority_class("high", 9), old, urgent, pod("late", cpu=2)])

    assert fates(found) == {"urgent": "a", "late": None}
    assert found["evictions"] == [
        {"namespace": "default", "name": "old", "node": "a", "preemptor": "default/urgent"}
    ]
    assert found["utilization"][0] == {
        "resource": "cpu",
        "before": {"requested": 4000, "allocatable": 4000},
        "after": {"requested": 3000, "allocatable": 4000},
    }


@pytest.mark.parametrize(
    ("args", "cpu", "code"),
    [
        (["-"], 9, 0),
        (["-", "--fail-on-pending"], 1, 0),
        (["-", "--fail-on-pending"], 9, 3),
        (["-", "--fail-on-pending"], "lots", 1),
        (["absent.yaml"], 1, 1),
        (["-", "--drain", "b"], 1, 1),
        (["-", "--scale-up", "absent.yaml"], 1, 1),
        ([], 1, 2),
        (["-", "--now", "noon"], 1, 2),
        (["-", "--context", "production"], 1, 2),
    ],
)
def test_the_exit_code(args, cpu, code):
    assert invoke("simulate", *args, objects=[node("a"), pod("p", cpu=cpu)]).exit_code == code


def test_the_output_does_not_depend_on_the_hash_seed(tmp_path):
    objects = [*map(node, "abcd"), priority_class("high", 9), daemon_set("logs", cpu="100m")]
    objects += [replica(f"web-{i}", "abcd"[i % 4]) for i in range(10)]
    objects += [*gang("g", 3, cpu=3, priority_class="high"), *gang("h", 3, cpu=2, gpu=1)]
    (tmp_path / "template").mkdir()
    command = [TENURE, "simulate", written(tmp_path, *objects), "--now", NOW, "-o", "json"]
    command += ["--scale-up", written(tmp_path / "template", node("new", gpu=2))]
    command += ["--drain", "a", "--scale-down"]

    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second


def test_a_drain_leaves_daemons_and_mirror_pods():
    own = [pod(kind.lower(), node="a", metadata=owned(kind)) for kind in ("DaemonSet", "Node")]
    objects = [node("a"), node("b"), *own, replica("p", "a"), pod("bare", node="a")]
    found = simulate(objects, "--drain", "a")

    assert fates(found) == {"bare": "b", "p": "b"}
    assert found["drains"][0]["notes"] == ["No controller would make these again: default/bare."]


def test_drains_share_the_room_and_the_budget():
    objects = [*map(node, "abc"), replica("p", "a", cpu=3), replica("q", "b", cpu=3)]
    objects.append(disruption_budget("web", WEB, maxUnavailable=1))
    found = simulate(objects, "--drain", "a", "--drain", "b")

    assert [(each["stranded"], each["objections"]) for each in found["drains"]] == [
        ([], []),
        (
            ["default/q"],
            ["PodDisruptionBudget default/web allows 0 more disruptions, and covers q."],
        ),
    ]


def test_a_toleration_and_a_second_budget_object_to_a_drain():
    budgets = [disruption_budget(name, WEB, allowed=5) for name in "xy"]
    objects = [node("a"), node("b"), BATCH, replica("p", "a", priority_class="batch"), *budgets]

    assert simulate(objects, "--drain", "a")["drains"][0]["objections"] == [
        "Pod default/p cannot be evicted, since more than one PodDisruptionBudget covers it: "
        "default/x, default/y.",
        PROTECTED,
    ]


@pytest.mark.parametrize(("allowed", "code"), [(0, 3), (1, 0)])
def test_a_drain_that_a_budget_forbids_does_not_pass(allowed, code):
    objects = [*map(node, "ab"), replica("p", "a"), disruption_budget("web", WEB, allowed=allowed)]
    result = invoke("simulate", "-", "--drain=a", "--fail-on-pending", objects=objects)
    assert result.exit_code == code


def test_a_pod_that_tolerates_the_cordon_does_not_fit_elsewhere_by_going_back():
    found = simulate(
        [node("a"), replica("p", "a", tolerations=[{"operator": "Exists"}])], "--drain=a"
    )
    assert found["drains"][0]["stranded"] == ["default/p"]
    assert found["nodes"][0]["allocatable"]["pods"] == 110


def test_a_drain_that_needs_preemption_says_so():
    objects = [node("a"), node("b"), priority_class("high", 9), replica("low", "b", cpu=4)]
    found = simulate([*objects, replica("p", "a", priority_class="high")], "--drain", "a")
    assert found["drains"][0]["notes"] == ["They preempt 1 pod: see Evicted."]


def test_new_nodes_pay_for_the_daemons_that_tolerate_them(scale_up):
    tolerant = {"tolerations": [{"key": "pool", "operator": "Exists"}]}
    objects = [daemon_set("logs", cpu=1, **tolerant), daemon_set("elsewhere", cpu=1)]
    objects += [pod(f"p{i}", cpu=1, **tolerant) for i in range(7)]
    found = scale_up(objects, taints=[taint("pool")])

    assert (found["nodeCount"], found["daemonSets"], found["unhelped"]) == (3, ["default/logs"], [])


def test_a_daemons_pod_stands_in_for_its_daemon_set(scale_up):
    daemon = pod("logs-a", cpu=1, node="a", metadata=owned("DaemonSet", "logs"))
    assert scale_up([node("a", cpu=1), daemon, pod("p", cpu=2), pod("q", cpu=2)])["nodeCount"] == 2


def test_mixed_sizes_are_packed_largest_first(scale_up):
    assert (
        scale_up([pod(f"p{i}", cpu=n) for i, n in enumerate([1, 1, 1, 3, 3, 3])])["nodeCount"] == 3
    )


def test_gangs_get_all_their_nodes_and_single_pods_fill_the_gaps(scale_up):
    objects = [*(pod(f"p{i}", cpu=1) for i in range(8)), *gang("g", 5, cpu=3), *gang("h", 5, cpu=3)]
    assert scale_up(objects)["nodeCount"] == 10


def test_anti_affinity_costs_a_node_each_and_few_cycles(scale_up, monkeypatch):
    apart, rejections, reject = affinity(far=[term(HOSTNAME, WEB)]), [], trial.diagnose
    monkeypatch.setattr(trial, "diagnose", lambda *args: rejections.append(1) or reject(*args))

    assert (
        scale_up([pod(f"p{i}", labels=WEB, affinity=apart) for i in range(30)])["nodeCount"] == 30
    )
    assert len(rejections) < 100


def test_a_pod_is_helped_though_one_of_its_shape_is_not(scale_up):
    zone = {"labels": {"zone": "z"}}
    guard = pod("guard", cpu=4, node="a", affinity=affinity(far=[term("zone", WEB)]))
    found = scale_up(
        [node("a", **zone), guard, pod("p", cpu=1, labels=WEB), pod("q", cpu=1)], **zone
    )
    assert (found["nodeCount"], [each["name"] for each in found["unhelped"]]) == (1, ["p"])


def test_pods_that_no_node_helps_are_told_why(scale_up):
    objects = [pod("huge", cpu=9), pod("picky", nodeSelector={"a": "b"}), *gang("g", 3)[:2]]
    found = scale_up([node("a"), *objects])

    assert found["nodeCount"] == 0
    assert {each["name"]: each["reasons"] for each in found["unhelped"]} == {
        "huge": ["Insufficient cpu"],
        "picky": ["node(s) didn't match Pod's node affinity/selector"],
        "g-0": [
            "0/1 nodes are available: PodGroup default/g has 1 of 3 members. The others have not "
            "been made. If they come only once these run, set spec.minMember to the number of "
            "these. Otherwise the Events of their controller may say what refuses them."
        ],
    }


def test_a_cordoned_node_will_do_as_a_template(scale_up):
    cordon = {"unschedulable": True, "taints": [taint("node.kubernetes.io/unschedulable")]}
    assert scale_up([pod("p")], **cordon)["nodeCount"] == 1


def test_nodes_that_can_each_go_cannot_all_go():
    objects = [*map(node, "abc"), *(replica(f"p-{name}", name, cpu=2) for name in "abc")]
    found = simulate(objects, "--scale-down")["scaleDown"]

    assert (found["nodes"], [each["name"] for each in found["moves"]]) == (["a"], ["p-a"])
    assert [each["name"] for each in found["kept"]] == ["b", "c"]
    assert found["kept"][0]["reason"].endswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_a_budget_holds_across_nodes_and_a_pod_that_moves_twice_spends_it_once():
    objects = [*map(node, "abcd"), *(replica(f"p-{name}", name) for name in "abcd")]
    found = simulate([*objects, disruption_budget("web", WEB, allowed=2)], "--scale-down")
    assert (len(found["scaleDown"]["nodes"]), len(found["scaleDown"]["moves"])) == (2, 2)


def test_a_protected_pod_keeps_its_node():
    objects = [node("a"), node("b"), BATCH, replica("p", "a", priority_class="batch")]
    found = simulate(objects, "--scale-down")["scaleDown"]
    assert (found["nodes"], found["kept"]) == (["b"], [{"name": "a", "reason": PROTECTED}])


def test_pods_that_were_only_just_placed_are_neither_disrupted_nor_left_pending():
    objects = [node("a"), node("b"), BATCH, daemon_set("logs"), replica("big", "b", cpu=3)]
    found = simulate([*objects, pod("p", cpu=1, priority_class="batch")], "--scale-down")

    assert (found["scaleDown"]["nodes"], found["scaleDown"]["moves"]) == (["a"], [])
    assert list(fates(found).values()) == ["b", "b"]


def test_a_node_whose_drain_strands_a_pod_is_not_called_empty():
    found = simulate([node("a"), replica("p", "a")], "--drain=a", "--scale-down")["scaleDown"]
    assert found["kept"] == [{"name": "a", "reason": "Its drain would not go through."}]


def test_a_daemon_set_that_is_too_large_for_the_template_draws_a_warning(tmp_path):
    args = "simulate", "-", "--scale-up", written(tmp_path, node("new"))
    result = invoke(*args, objects=[daemon_set("logs", cpu=8), pod("p")])
    assert "DaemonSet default/logs does not fit a new node: Insufficient cpu" in result.stderr


def test_daemon_sets_whose_pods_would_share_a_name_lose_none():
    found = simulate([node("b-c"), node("c"), daemon_set("a"), daemon_set("a-b")])
    assert fates(found) == {"a-b-c": "b-c", "a-c": "c", "a-b-b-c": "b-c", "a-b-c-x": "c"}
