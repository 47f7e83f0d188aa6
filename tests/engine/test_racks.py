"""Gangs that ask for a domain of the network, by annotation."""

from itertools import combinations
from random import Random

import pytest

from scheduler.config.errors import ConfigError
from scheduler.framework.reports import Notice
from scheduler.plugins.topology.room import rooms
from tests.builders import (
    HOSTNAME,
    affinity,
    member,
    node,
    on_nodes,
    pod,
    priority_class,
    term,
)
from tests.engine.racks import (
    LEVELS,
    OWN,
    PREFERRED,
    REQUIRED,
    asking,
    job,
    on,
    placed,
    rack,
    racks,
    spread_of,
)
from tests.world import World, with_args


@pytest.mark.parametrize("wish", [REQUIRED, PREFERRED])
def test_it_takes_the_tightest_rack_that_fits(wish):
    assert placed(*racks(a=8, b=3, c=5, d=6), *job(4, wish=wish)) == {"c": 4}


@pytest.mark.parametrize(
    "key",
    [
        "tenure/topology-required",
        "tenure/topology-preferred",
        "kueue.x-k8s.io/podset-required-topology",
        "kueue.x-k8s.io/podset-preferred-topology",
        "kai.scheduler/topology-required-placement",
        "kai.scheduler/topology-preferred-placement",
    ],
)
def test_the_annotations_of_pods_are_read_alike(key):
    assert placed(*racks(a=2, b=8, c=3), *job(3, annotations={key: " rack"})) == {"c": 3}
    split = placed(*racks(a=2, b=1), *job(3, annotations={key: "rack"}))
    assert split == ({} if "required" in key else {"a": 2, "b": 1})


def test_preferred_affinity_among_members_is_a_preference_for_one_rack():
    busy = on("a-0", "a-1", "a-2", "b-0", "b-1", "b-2", "b-3", "c-0", "c-1", "c-2")
    near = affinity(near=[term("rack", OWN, weight=100)])
    assert placed(*racks(a=8, b=8, c=8, d=8), *busy, *job(6, affinity=near)) == {"d": 6}


def test_a_preference_spans_the_fewest_racks():
    found = placed(*racks(a=3, b=2, c=3, d=1), *job(7, wish=PREFERRED))
    assert found == {"a": 3, "c": 3, "d": 1}


def test_a_preference_falls_back_to_the_next_level_and_no_further_than_is_required():
    cluster, wish = racks(x_a=3, y_a=2, y_b=2, z_c=1), PREFERRED | {"required": "block"}
    assert placed(*cluster, *job(4, wish=wish), config=LEVELS) == {"y-a": 2, "y-b": 2}
    assert placed(*cluster, *job(5, wish=wish), config=LEVELS) == {}
    assert placed(*cluster, *job(5, wish=PREFERRED), config=LEVELS).total() == 5


def test_of_equal_racks_it_takes_the_one_in_the_fuller_block():
    found = placed(*racks(x_a=2, x_b=4, y_a=2), *job(2, wish=REQUIRED), config=LEVELS)
    assert found == {"y-a": 2}


def test_the_nodes_that_members_prefer_count_for_more_than_a_tight_fit():
    liked = {"weight": 1, "preference": on_nodes("rack", "b")["nodeSelectorTerms"][0]}
    wish = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [liked]}}
    assert placed(*racks(a=2, b=4), *job(2, wish=REQUIRED, affinity=wish)) == {"b": 2}


def test_kueues_annotation_is_ignored_once_kueue_has_chosen_the_nodes():
    admitted = {"kueue.x-k8s.io/podset-required-topology": "rack", "kueue.x-k8s.io/workload": "w"}
    assert placed(*racks(a=1, b=1), *job(2, annotations=admitted)) == {"a": 1, "b": 1}


def test_racks_of_one_name_in_two_blocks_are_two():
    assert placed(*racks(x_a=2, y_a=2), *job(3, wish=REQUIRED), config=LEVELS) == {}


def test_a_node_without_the_label_serves_only_a_preference():
    bare = [node(f"bare-{n}", gpu=8) for n in range(2)]
    assert placed(*bare, *racks(a=1), *job(2, wish=REQUIRED)) == {}
    assert placed(*bare, *racks(a=1), *job(3, wish=PREFERRED)) == {"a": 1, "bare": 2}


@pytest.mark.parametrize("label", ["batch.kubernetes.io/job-completion-index", None])
def test_neighbouring_ranks_are_neighbours(world, label):
    group, *members = job(24, wish=PREFERRED, gpu=4)
    ranks = Random(0).sample(range(24), 24) if label else range(24)
    for each, rank in zip(members, ranks, strict=True):
        each["metadata"]["labels"] |= {label: str(rank)} if label else {}
    world.add(*racks(b=1, a=11)[::-1], group, *members[::-1])
    found = [world.node_of(f"g-{n}") for n in sorted(range(24), key=ranks.__getitem__)]
    assert found == [f"a-{n // 2}" for n in range(22)] + ["b-0"] * 2


def test_it_is_told_the_room_of_the_best_rack_and_starts_when_that_is_enough(world):
    world.add(*racks(a=3, r7=4), *on("r7-0", "a-0"), *job(4, wish=REQUIRED))
    assert "needs 4 in one rack; the best, r7, has room for 3" in world.message("g-0")
    world.delete("on-a-0")
    assert spread_of(world) == {}
    world.delete("on-r7-0")
    world.advance(10)
    assert spread_of(world) == {"r7": 4}


def test_a_node_that_gets_the_label_wakes_it(world):
    world.add(*racks(a=1), node("a-1", gpu=8), *job(2, wish=REQUIRED))
    world.change(rack("a", 2)[1])
    world.advance(10)
    assert spread_of(world) == {"a": 2}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_preference_is_a_requirement_for_its_wait(world, restarts):
    world.add(*racks(a=2, b=1), *job(3, wish=PREFERRED | {"wait": "5m"}))
    world.advance(200)
    if restarts:
        world.restart()
    world.advance(99)
    assert "only a preference from 2030-01-01T00:05:00Z on." in world.message("g-0")
    assert spread_of(world) == {}
    world.advance(2)
    assert spread_of(world) == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        (asking(required="rakc"), "no node has the topology label rakc (is rack meant?)."),
        (asking(required="a rack"), "tenure/topology-required is 'a rack'; set it to the key"),
        (asking(requierd="rack"), "is tenure/topology-required meant?"),
        ({"tenure/toplogy-wait": "5m"}, "is tenure/topology-wait meant?"),
        ({"tenure/required-topology": "rack"}, "is tenure/topology-required meant?"),
        ({"tenure/preferred-topology": "rack"}, "is tenure/topology-preferred meant?"),
        (asking(preferred="rack", wait="soon"), "tenure/topology-wait is 'soon'"),
        (
            asking(required="rack") | {"kai.scheduler/topology-required-placement": "block"},
            "disagree on the required topology: block and rack",
        ),
        (
            {"kueue.x-k8s.io/podset-slice-required-topology": "rack"},
            "does not support the annotation kueue.x-k8s.io/podset-slice-required-topology",
        ),
    ],
)
def test_a_mistake_is_named_and_mending_it_starts_the_gang(world, annotations, words):
    group, *members = job(2)
    group["metadata"]["annotations"] = annotations
    world.add(*racks(a=2), group, *members)
    assert words in world.message("g-0")
    assert words in world.message("g-1")
    world.change(job(2, wish=REQUIRED)[0])
    world.advance(10)
    assert spread_of(world) == {"a": 2}


def test_members_that_disagree_are_told_so_until_one_is_mended(world):
    group, first, second = job(2, annotations=asking(required="rack"))
    odd = member("g", 1, gpu=8, annotations=asking(required="block"))
    world.add(*racks(x_a=2), group, first, odd)
    assert "disagree on the required topology: block and rack" in world.message("g-0")
    world.change(second)
    world.advance(10)
    assert spread_of(world) == {"x-a": 2}


def test_members_that_disagree_on_the_wait_are_told_so(world):
    world.add(*racks(a=2), *job(2, wish=PREFERRED | {"wait": "5m"}, annotations=asking(wait="1h")))
    assert "disagree on the seconds to wait: 300 and 3600" in world.message("g-0")


def test_a_rack_whose_label_is_empty_has_a_name(world):
    world.add(node("a", gpu=8, labels={"rack": ""}), *job(2, wish=REQUIRED))
    assert 'the best, "", has room for 1' in world.message("g-0")


def test_a_misspelt_preference_draws_an_event(world):
    world.add(*racks(a=2), *job(2, wish={"preferred": "rakc"}))
    (notice,) = (x for x in world.reports if isinstance(x, Notice) and "Topology" in x.reason)
    assert (spread_of(world), "is rack meant?" in notice.message) == ({"a": 2}, True)


@pytest.mark.parametrize("wish", [REQUIRED, PREFERRED])
def test_a_misspelt_level_above_its_own_draws_an_event(wish):
    world = World(with_args("Coscheduling", levels=["blok", "rack", "unused"]))
    world.add(*racks(x_a=2), *job(2, wish=wish))
    (notice,) = (x for x in world.reports if isinstance(x, Notice) and "Topology" in x.reason)
    assert "levels is ignored: no node has the topology label blok (is block" in notice.message


def test_a_requirement_is_not_ignored_outside_a_gang(world):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    fields = {"annotations": asking(required="rack"), "metadata": {"ownerReferences": [owner]}}
    world.add(*racks(a=2), pod("lone", gpu=8, **fields))
    assert "a required topology outside a gang" in world.message("lone")


@pytest.mark.parametrize("levels", [["rack", "rack"], ["a rack"]])
def test_wrong_levels_are_refused(levels):
    with pytest.raises(ConfigError, match=r"levels\[[01]\]"):
        World(with_args("Coscheduling", levels=levels))


def test_it_evicts_in_the_rack_whose_victims_cost_least(world):
    world.add(*racks(a=3, b=3, c=1), *on("a-0", "a-1", "a-2", "b-0"))
    world.add(*job(3, wish=REQUIRED, priority=10))
    assert (spread_of(world), world.evicted) == ({"b": 3}, ["on-b-0"])


def test_ranks_are_in_order_on_the_nodes_of_its_victims(world):
    world.add(*racks(a=6), *on(*(f"a-{n}" for n in range(6))))
    world.victims_linger = True
    world.add(*job(6, wish=REQUIRED, priority=10), *racks(b=1))
    for name in world.evicted:
        world.delete(name)
    world.advance(10)
    assert [world.node_of(f"g-{n}") for n in range(6)] == [f"a-{n}" for n in range(6)]


def test_it_starts_where_it_has_evicted_though_a_tighter_rack_has_come(world):
    world.victims_linger = True
    world.add(*racks(a=3), *on("a-0", "a-1", gpu=4), *job(2, wish=REQUIRED, gpu=6, priority=10))
    nominated = {world.nominated(f"g-{n}") for n in range(2)}
    world.lagging = True
    world.delete(world.evicted[0])
    world.add(*rack("aa", 2), *rack("a", 5)[3:])
    world.lagging = False
    world.advance(10)
    assert {world.node_of(f"g-{n}") for n in range(2)} == nominated


def test_a_preference_evicts_no_more_than_none_would(world):
    world.add(*racks(a=3, b=1, c=1), *on("a-0", "a-1", "a-2"))
    world.add(*job(3, wish=PREFERRED, priority=10))
    assert (spread_of(world), len(world.evicted)) == ({"a": 1, "b": 1, "c": 1}, 1)


def test_it_holds_the_rack_that_frees_first(world):
    world.add(*(priority_class(f"for{n}", 0, minimum=100, seconds=n) for n in (600, 900)))
    world.add(*racks(a=2, b=2))
    for name, seconds in (("a-0", 900), ("b-0", 600)):
        only = {"nodeSelector": {HOSTNAME: name}}
        world.add(pod(f"on-{name}", gpu=8, priority_class=f"for{seconds}", **only))
    world.add(*job(2, wish=REQUIRED, priority=10))
    world.add(*(pod(f"late{n}", gpu=8, priority_class="for900") for n in range(2)))
    assert (world.node_of("late0"), world.node_of("late1")) == ("a-1", None)
    world.advance(602)
    assert (spread_of(world), world.evicted) == ({"b": 2}, ["on-b-0"])


def test_room_that_is_held_for_another_gang_is_not_told_as_room(world):
    world.add(*(priority_class(f"for{n}", 0, minimum=100, seconds=n) for n in (600, 900)))
    world.add(*racks(a=4), pod("old", gpu=8, priority_class="for600"))
    world.add(*racks(b=2))
    world.add(*job(4, "holder", wish=REQUIRED, priority=10))
    world.add(*job(4, wish=REQUIRED, priority_class="for900"))
    assert "the best, a, has room for 3" in world.message("holder-0")
    assert "the best, b, has room for 2" in world.message("g-0")


def test_room_that_waits_for_a_gang_is_told_to_that_gang_alone(world):
    world.victims_linger = True
    world.add(*racks(a=4, b=2), *on("a-0"))
    world.add(*job(4, "first", wish=REQUIRED, priority=10))
    world.add(*job(4, wish=REQUIRED))
    first = world.engine.preview(world.objects["Pod", "first-0"]["metadata"]["uid"])
    assert [(x.name, x.members) for x in rooms(first.unit)] == [("a", 3), ("b", 2)]
    assert "the best, b, has room for 2" in world.message("g-0")


def fewest(sizes, size):
    counts = range(1, len(sizes) + 1)
    return next((n for n in counts if max(map(sum, combinations(sizes, n))) >= size), None)


@pytest.mark.parametrize("seed", range(60))
def test_against_brute_force_it_fits_whenever_it_can_and_spans_the_fewest_children(seed):
    random, world = Random(seed), World(LEVELS, checked=False)
    gpus, size, room = random.choice([1, 2, 4, 8]), random.randint(2, 14), {}
    for path in (f"{b}-{r}" for b in "xyz" for r in "abcd"[: random.randint(1, 4)]):
        for each in rack(path, random.randint(1, 3)):
            name, used = each["metadata"]["name"], random.choice([0, 0, 1, 4, 6, 8])
            world.add(each, *on(name, gpu=used))
            room[name] = (8 - used) // gpus
    depth = random.choice([1, 2])
    world.add(*job(size, wish={"required": ["block", "rack"][depth - 1]}, gpu=gpus))

    def children(domain):
        found = {}
        for name in (x for x in room if x.startswith(domain)):
            found[name[: 2 * depth + 1]] = found.get(name[: 2 * depth + 1], 0) + room[name]
        return list(found.values())

    enough = {name[: 2 * depth] for name in room if fewest(children(name[: 2 * depth]), size)}
    nodes = [world.node_of(f"g-{n}") for n in range(size)]
    assert all(nodes) if enough else not any(nodes)
    if enough:
        (domain,) = {name[: 2 * depth] for name in nodes}
        assert sum(children(domain)) == min(sum(children(each)) for each in enough)
        assert len({name[: 2 * depth + 1] for name in nodes}) == fewest(children(domain), size)
