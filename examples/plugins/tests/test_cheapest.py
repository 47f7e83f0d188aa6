import pytest
from example_plugins.cheapest import Cheapest

from scheduler.testing import Cluster


def node(name, price):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {"example.com/price": price}},
        "status": {"allocatable": {"cpu": 1}},
    }


def pod(name):
    spec = {"containers": [{"resources": {"requests": {"cpu": 1}}}]}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("odd", ["11", "-1", "nan", "cheap"])
def test_nodes_fill_from_the_cheapest_and_one_with_an_odd_price_comes_last(odd):
    cluster = Cluster(Cheapest, args={Cheapest: {"highestPrice": 10}})
    cluster.apply(node("odd", odd), node("dear", "8"), node("spot", "0.5"), node("fair", "3"))
    cluster.apply(*map(pod, "abcd"))
    assert [cluster.node_of(name) for name in "abcd"] == ["spot", "fair", "dear", "odd"]


def test_the_highest_price_must_be_positive():
    with pytest.raises(ValueError, match="highestPrice: must be above 0"):
        Cluster(Cheapest, args={Cheapest: {"highestPrice": 0}})
