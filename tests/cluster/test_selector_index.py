import random
from functools import partial

from scheduler.cluster import columns
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Table
from scheduler.cluster.view import View
from scheduler.objects.node import Node
from scheduler.objects.placement import Taint, Toleration, repels, tolerated
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests
from scheduler.objects.selectors import Requirement, matcher, selects

KEYS, VALUES = "abc", ("", "x", "1", "2")
OPERATORS = ("In", "In", "NotIn", "Exists", "DoesNotExist")


def node_selector(pod):
    return pod.spec.node_selector


def any_selector(dice, keys=KEYS, operators=OPERATORS):
    def requirement():
        operator = dice.choice(operators)
        values = dice.choices(VALUES, k=dice.randint(1, 3) if "In" in operator else 0)
        values += [str(dice.randint(0, 3))] * (operator in ("Gt", "Lt"))
        return Requirement(dice.choice(keys), operator, tuple(values))

    return tuple(requirement() for _ in range(dice.randint(0, 3)))


def any_labels(dice):
    return {key: dice.choice(VALUES) for key in KEYS if dice.random() < 0.6}


def any_pod(dice):
    spec = Spec(node_selector=any_selector(dice))
    return Pod("", "", "", spec, Requests({}, {}, {}), any_labels(dice))


def test_under_churn_the_index_finds_what_trying_each_selector_finds():
    dice, carriers = random.Random(1), Table()
    index = partial(SelectorIndex, lambda selector: [selector])
    for _ in range(2500):
        carriers.put(str(dice.randrange(12)), any_pod(dice) if dice.random() < 0.8 else None)
        rows, labels = carriers.all(), any_labels(dice)
        codes = rows.indexed(node_selector, index).selecting(labels)
        expected = [bool(x) and selects(node_selector(x), labels) for x in carriers.items]
        assert rows.values(node_selector).coded(codes).tolist() == expected
        assert len(codes) < 100


def test_under_churn_and_trials_keyed_columns_agree_with_the_rows():
    dice, cluster = random.Random(2), Cluster()
    rare = [f"rare-{number}" for number in range(150)]

    def change():
        name, own = str(dice.randrange(100)), dice.sample(rare, dice.randint(0, 2))
        labels = any_labels(dice) | dict.fromkeys(own, dice.choice(VALUES))
        node = Node(name, labels, allocatable=dict.fromkeys(own, dice.randint(1, 9)))
        cluster.put_node(name, node if dice.random() < 0.8 else None)

    def look():
        nodes, items, key = View(cluster), cluster.nodes.items, dice.choice(rare)
        selector = any_selector(dice, [*KEYS, key, "absent"], (*OPERATORS, "Gt", "Lt"))
        expected = [bool(x) and selects(selector, x.labels) for x in items]
        assert columns.selected(nodes, selector).tolist() == expected
        assert columns.selected(nodes, selector * 20).tolist() == expected
        amounts = [x.allocatable.get(key, 0) if x else 0 for x in items]
        assert nodes.allocatable(key).tolist() == nodes.free(key).tolist() == amounts

    for _ in range(700):
        change()
        with cluster.journal.trial():
            change()
            look()
        look()


def test_a_matcher_agrees_with_its_selector():
    dice = random.Random(3)
    for _ in range(3000):
        selector = any_selector(dice, "ab", (*OPERATORS, "Gt", "Gt", "Lt", "Lt"))
        labels = any_labels(dice)
        assert matcher(selector)(labels) == selects(selector, labels)


def test_indexed_tolerations_agree_with_trying_each_on_each_taint():
    dice, effects = random.Random(4), ("NoSchedule", "NoExecute", "PreferNoSchedule")

    def toleration():
        key, effect = dice.choice(("", *KEYS)), dice.choice(("", *effects))
        operator = dice.choice(("", "Equal", "Exists")) if key else "Exists"
        return Toleration(key, operator, "" if operator == "Exists" else dice.choice("xy"), effect)

    for _ in range(3000):
        pairs = dice.sample([(key, effect) for key in KEYS for effect in effects], 2)
        taints = tuple(Taint(key, dice.choice("xy"), effect) for key, effect in pairs)
        borne = tuple(toleration() for _ in range(dice.randint(0, 4)))
        expected = any(x.effect in effects[:2] and not tolerated(x, borne) for x in taints)
        assert repels(taints, borne) == expected
