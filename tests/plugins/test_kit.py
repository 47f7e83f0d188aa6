"""`scheduler.testing`, and the guide that shows it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.plugin import Plugin, Wait
from scheduler.testing import Cluster
from tests.builders import node, pod, priority_class

ROOT = Path(__file__).parents[2]


class Holder(Plugin):
    def permit(self, pod, node):
        return Wait(60)


def bare(name, resources, **spec):
    containers = [{"resources": resources}]
    return {"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": containers, **spec}}


def test_amounts_may_be_numbers_and_a_limit_stands_for_a_missing_request():
    cluster = Cluster()
    cluster.apply(
        {"kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 1}}},
        bare("a", {"requests": {"cpu": 0.5}, "limits": {"cpu": 2}}),
        bare("b", {"limits": {"cpu": 1}}),
    )
    assert [cluster.node_of("a"), cluster.node_of("b")] == ["n1", None]


def test_priority_comes_from_the_class_even_if_that_is_listed_last():
    cluster = Cluster()
    cluster.apply(node("n1", cpu=1), pod("low", cpu=1))
    cluster.apply(
        pod("meek", cpu=1, priority_class="meek"),
        priority_class("meek", 20, preemptionPolicy="Never"),
    )
    assert cluster.evicted == []
    cluster.apply(pod("p", cpu=1, priority_class="high"), priority_class("high", 30))
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


def test_pods_of_one_name_in_two_namespaces_are_told_apart():
    cluster = Cluster(Holder)
    cluster.apply(node("n1"), pod("p"), pod("p", namespace="ml"))
    assert cluster.waiting == ["p", "ml/p"]

    holder = cluster.plugin(Holder)
    holder.allow(holder.waiting_pods()[1].pod)
    cluster.advance(0)
    assert [cluster.node_of("default/p"), cluster.node_of("ml/p")] == [None, "n1"]


def test_an_unreadable_manifest_is_refused():
    with pytest.raises(ValueError, match=r"Pod default/p: spec.*cpu: 'much' is not a quantity"):
        Cluster().apply(pod("p", cpu="much"))


@pytest.mark.parametrize("method", ["start", "filter", "pre_bind", "post_bind"])
def test_a_plugins_exception_reaches_the_author_as_it_was_raised(method):
    broken = type("Broken", (Plugin,), {"score": lambda *_: 0, method: lambda *_: {}["price"]})
    with pytest.raises(KeyError, match="price"):
        Cluster(broken).apply(node("n1"), pod("p"))


def test_a_wrong_return_value_is_a_type_error():
    cluster = Cluster(type("Broken", (Plugin,), {"filter": lambda *_: False}))
    with pytest.raises(TypeError, match="Plugin Broken failed in filter: returned False"):
        cluster.apply(node("n1"), pod("p"))


def test_the_kit_loads_no_network_library():
    code = "import sys, scheduler.testing; print({'aiohttp', 'kubernetes', 'ssl'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_guides_code_is_the_examples():
    blocks = re.findall(
        r"```(?:python|toml|yaml)\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL
    )
    files = (ROOT / "examples/plugins").rglob("*")
    texts = [each.read_text() for each in files if each.suffix in (".py", ".toml", ".yaml")]
    assert len(blocks) == 4
    assert [block for block in blocks if not any(block in text for text in texts)] == []
