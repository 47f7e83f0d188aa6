import random

from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.table import Table
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests
from scheduler.objects.selectors import Requirement, selects

KEYS, VALUES = "abc", ("", "x", "y", "z")


def node_selector(pod):
    return pod.spec.node_selector


def any_pod(dice):
    def requirement():
        operator = dice.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = dice.choices(VALUES, k=dice.randint(1, 3) if "In" in operator else 0)
        return Requirement(dice.choice(KEYS), operator, tuple(values))

    spec = Spec(node_selector=tuple(requirement() for _ in range(dice.randint(0, 3))))
    labels = {key: dice.choice(VALUES) for key in KEYS if dice.random() < 0.6}
    return Pod("", "", "", spec, Requests({}, {}, {}), labels)


def test_under_churn_it_misses_no_selector_and_keeps_few_of_those_that_have_gone():
    dice, carriers = random.Random(1), Table()
    index = SelectorIndex(node_selector, lambda selector: [(selector, selector)])
    for _ in range(2500):
        carriers.put(str(dice.randrange(12)), any_pod(dice) if dice.random() < 0.8 else None)
        pod = any_pod(dice)
        near = index.near(carriers.all(), pod)
        carried = {node_selector(each) for each in carriers.items if each}
        assert {each for each in carried if selects(each, pod.labels)} <= set(near)
        assert len(near) < 100
