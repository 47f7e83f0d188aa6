"""What `simulate` and `explain` show of GPUs and racks."""

import json

import pytest

from tests.builders import (
    HOSTNAME,
    claim_template,
    claims,
    device_class,
    gang,
    member,
    node,
    pod,
    pod_group,
    resource_slice,
    wanted,
)
from tests.simulation.commands import explain, invoke, simulate, written
from tests.world import with_args

RACK = "example.com/rack"
REQUIRED, PREFERRED = ({f"tenure/topology-{x}": RACK} for x in ("required", "preferred"))
TWO_SIZES = [*(node(name, gpu=8) for name in "abc"), pod("small", gpu=1), pod("large", gpu=8)]


def racks(*sizes):
    return [
        node(f"n{rack}-{number}", gpu=8, labels={RACK: f"r{rack}"})
        for rack, size in enumerate(sizes, 1)
        for number in range(size)
    ]


def config_flag(folder, config):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (folder / "config.json").write_text(json.dumps(header | config))
    return "--config", folder / "config.json"


def room(objects, name="g-0"):
    return [(x["name"], x["room"], x["needed"]) for x in explain(objects, name)["domains"]]


def test_idle_and_stranded_gpus_and_free_nodes_are_told_before_and_after(tmp_path):
    assert simulate(TWO_SIZES)["gpus"] == [
        {
            "resource": "nvidia.com/gpu",
            "before": {"idle": 24, "stranded": 0, "freeNodes": 3},
            "after": {"idle": 15, "stranded": 3.5, "freeNodes": 1},
        }
    ]
    text = invoke("simulate", "-", "--report", tmp_path / "page", objects=TWO_SIZES).stdout
    assert text.endswith(
        "GPUs\n"
        "  resource        when    idle  stranded  whole free nodes\n"
        "  nvidia.com/gpu  before  24    0.0       3\n"
        "  nvidia.com/gpu  after   15    3.5       1\n"
    )
    assert "<td>after</td><td>15</td><td>3.5</td><td>1</td>" in (tmp_path / "page").read_text()


def test_a_drained_node_is_not_a_free_one():
    (gpus,) = simulate(racks(2), "--drain", "n1-0")["gpus"]
    assert [gpus[when]["freeNodes"] for when in ("before", "after")] == [2, 1]


def test_devices_are_counted_by_their_class():
    machines = [x for name in "ab" for x in (node(name), resource_slice(name, 4, node=name))]
    user = pod("p", resourceClaims=claims(templates=["t"]))
    (gpus,) = simulate([*machines, device_class(), claim_template("t", wanted(3)), user])["gpus"]
    assert (gpus["resource"], gpus["after"]) == ("gpu", {"idle": 5, "stranded": 1, "freeNodes": 1})


def test_nothing_is_told_without_gpus_or_without_the_plugin(tmp_path):
    plain = [node("a"), pod("p", cpu=1)]
    assert simulate(plain)["gpus"] == []
    assert "GPU" not in invoke("simulate", "-", objects=plain).stdout

    off = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Fragmentation"}]}}}]}
    assert simulate(TWO_SIZES, *config_flag(tmp_path, off))["gpus"] == []


def test_a_nodes_rack_is_its_path_through_the_levels_that_group_nodes(tmp_path):
    nodes = [node(x, labels={"block": x, RACK: "r1"}) for x in "ab"] + [node("loose")]
    levels = config_flag(tmp_path, with_args("Coscheduling", levels=["block", RACK, HOSTNAME]))

    assert [x["rack"] for x in simulate(nodes, *levels)["nodes"]] == ["a/r1", "b/r1", None]
    assert [x["rack"] for x in simulate(nodes)["nodes"]] == ["r1", "r1", None]


def test_nodes_that_are_removed_or_added_have_their_rack(tmp_path):
    template = written(tmp_path, node("new", cpu=16, labels={RACK: "r9"}))
    found = simulate([*racks(1), pod("p", cpu=16)], "--scale-up", template, "--scale-down")
    assert [(x["state"], x["rack"]) for x in found["nodes"]] == [("removed", "r1"), ("added", "r9")]


@pytest.mark.parametrize("wish", [REQUIRED, PREFERRED])
@pytest.mark.parametrize("size", [4, 7])
def test_a_gang_is_told_each_racks_room_with_the_roomiest_first(wish, size):
    objects = [*racks(1, 3, 2), *gang("g", size, gpu=8, annotations=wish)]
    assert room(objects) == [("r2", 3, size), ("r3", 2, size), ("r1", 1, size)]


@pytest.mark.parametrize(
    ("size", "expected"), [(2, ("waits", "2030-01-01T12:10:00Z")), (3, ("never", None))]
)
def test_a_gang_that_waits_for_one_rack_is_told_when_it_settles_for_two(size, expected):
    wish = PREFERRED | {"tenure/topology-wait": "10m"}
    found = explain([*racks(1, 1), *gang("g", size, gpu=8, annotations=wish)], "g-0")
    assert (found["answer"], found["startsAt"]) == expected


def test_no_room_is_told_where_it_would_mislead():
    members = [member("g", number, gpu=8, annotations=REQUIRED) for number in range(2)]
    bound = member("g", 2, gpu=8, annotations=REQUIRED, node="n1-0")

    assert room([*racks(1, 3), *gang("g", 5, gpu=8)]) == []
    assert room([*racks(1, 3), pod_group("g", 3), *members]) == []
    assert room([*racks(1, 3), pod_group("g", 3), *members, bound]) == []


def test_the_text_names_ten_of_a_hundred_racks():
    objects = [*racks(*[1] * 99, 2), *gang("g", 2, gpu=8, annotations=REQUIRED)]
    text = invoke("explain", "g-0", "--from", "-", objects=objects).stdout

    assert text.split("\n\n")[1].splitlines() == [
        "Domains with room for its gang: 1 of 100",
        "  These 10 have the most.",
        "  example.com/rack  room for members",
        "  r100              2 of 2",
        *(f"  r{number}                1 of 2" for number in range(1, 10)),
    ]
    assert len(room(objects)) == 100


def test_the_node_that_a_pod_is_packed_on_has_the_best_score():
    objects = [*racks(2), pod("old", cpu=2, gpu=1, node="n1-1"), pod("p", gpu=1)]
    found, text = explain(objects), invoke("explain", "p", "--from", "-", objects=objects).stdout

    assert found["node"] == "n1-1"
    assert [(x["score"], x["scores"]["Fragmentation"]) for x in found["nodes"]] == [
        (300, 0),
        (400, 100),
    ]
    assert "A score that only breaks the ties of Fragmentation counts as 0." in text
