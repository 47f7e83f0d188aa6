"""Plugins from other packages: each extension point, and each way to get one wrong."""

import math
import sys

import pytest

from scheduler.config.errors import ConfigError
from scheduler.config.load import load_config
from scheduler.config.merge import hidden_plugins
from scheduler.framework.reports import Failed, Fault
from scheduler.plugin import Args, Plugin, Reject, Wait
from scheduler.plugins import external
from scheduler.testing import Cluster
from tests.builders import gang, node, pod
from tests.plugins.package import write_package
from tests.world import World, configured, plugged


def plugin(name="Mine", **methods):
    return type(name, (Plugin,), methods)


def crowded():
    """Two nodes, each full with a pod that can be preempted."""
    nodes = [node("n1", cpu=1), node("n2", cpu=1)]
    return [*nodes, pod("low", cpu=1, node="n1"), pod("lower", cpu=1, node="n2", priority=-1)]


def test_the_points_are_called_in_order():
    calls = []

    def noting(name, value=None):
        return lambda self, *args: calls.append(f"{name} {args}") or value

    plain = ("start", "filter", "reserve", "unreserve", "permit", "pre_bind", "post_bind")
    methods = {name: noting(name) for name in plain}
    mine = plugin(**methods, pre_enqueue=noting("pre_enqueue", True), score=noting("score", 0))
    Cluster(mine).apply(node("n1"), node("n2", cpu=8), pod("p", cpu=1))
    assert calls == [
        "start ()",
        "pre_enqueue (<Pod default/p>,)",
        "filter (<Pod default/p>, <Node n1>)",
        "filter (<Pod default/p>, <Node n2>)",
        "score (<Pod default/p>, <Node n1>)",
        "score (<Pod default/p>, <Node n2>)",
        "reserve (<Pod default/p>, <Node n2>)",
        "permit (<Pod default/p>, <Node n2>)",
        "pre_bind (<Pod default/p>, <Node n2>)",
        "post_bind (<Pod default/p>, <Node n2>)",
    ]


def test_a_plugin_reads_the_pod_and_the_node_and_can_change_neither():
    seen = []
    cluster = Cluster(plugin(filter=lambda self, *both: seen.extend(both)))
    cluster.apply(
        node("n1", memory="1Ki", annotations={"a": "1"}),
        pod("there", cpu=2, node="n1"),
        pod("p", cpu="1500m", namespace="ml", labels={"b": "2"}, priority=7),
    )
    p, n1 = seen
    assert (p.name, p.namespace, p.priority) == ("p", "ml", 7)
    assert (p.labels, p.annotations, p.requests) == ({"b": "2"}, {}, {"cpu": 1500, "pods": 1})
    assert (n1.labels, n1.annotations) == ({"kubernetes.io/hostname": "n1"}, {"a": "1"})
    assert n1.allocatable == {"cpu": 4000, "memory": 1024, "pods": 110}
    for mapping in (p.labels, p.annotations, p.requests, n1.labels, n1.allocatable, n1.requested):
        with pytest.raises(TypeError):
            mapping["key"] = "value"


def test_a_plugins_own_attributes_do_not_clash_with_tenures():
    class Remote(Plugin):
        def start(self):
            self._host, self._name = "db.example", "quota"

        def permit(self, pod, node):
            self.allow(pod)
            return Wait(1)

    cluster = Cluster(Remote)
    cluster.apply(node("n1"), pod("p"))
    assert cluster.node_of("p") == "n1"


def test_pre_enqueue_is_asked_again_when_the_pod_changes():
    cluster = Cluster(plugin(pre_enqueue=lambda self, pod: "go" in pod.annotations))
    cluster.apply(node("n1"), pod("p"))
    assert (cluster.node_of("p"), cluster.message("p")) == (None, None)
    cluster.apply(pod("p", annotations={"go": ""}))
    assert cluster.node_of("p") == "n1"


def test_a_filters_reason_is_shown_and_nobody_is_evicted_until_the_node_changes():
    mine = plugin(filter=lambda self, pod, node: None if node.annotations else Reject("too cold"))
    cluster = Cluster(mine)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.apply(node("n3"))
    cluster.advance(2)
    assert cluster.message("p").startswith("0/3 nodes are available: 1 too cold, 2 Insufficient")
    assert cluster.evicted == []

    cluster.apply(node("n1", cpu=1, annotations={"warm": ""}))
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


def test_a_pod_that_leaves_wakes_one_that_a_filter_rejected():
    alone = plugin(filter=lambda self, pod, node: Reject("taken") if node.requested else None)
    cluster = Cluster(alone)
    cluster.apply(node("n1"), pod("first"), pod("second"))
    assert cluster.message("second") == "0/1 nodes are available: 1 taken."
    cluster.delete("first")
    assert cluster.node_of("second") == "n1"


def test_a_filter_sees_the_members_of_a_gang_that_are_placed_so_far():
    alone = plugin(filter=lambda self, pod, node: Reject("taken") if node.requested else None)
    cluster = Cluster(alone)
    cluster.apply(node("n1", cpu=64), node("n2", cpu=1), *gang("g", 2, cpu=1))
    assert {cluster.node_of("g-0"), cluster.node_of("g-1")} == {"n1", "n2"}


def test_a_score_outweighs_the_emptier_node():
    cluster = Cluster(plugin(score=lambda self, pod, node: 100 * (node.name == "small")))
    cluster.apply(node("small", cpu=4), node("large", cpu=64), pod("p", cpu=1))
    assert cluster.node_of("p") == "small"


def test_a_victim_is_spared_until_its_exemption_ends():
    class Grace(Plugin):
        def start(self):
            self.until = self.now + 60

        def exempt_until(self, victim, preemptor):
            return self.until if victim.name == "low" else math.inf

    cluster = Cluster(Grace)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.advance(59)
    assert cluster.evicted == []
    cluster.advance(1)
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


@pytest.mark.parametrize("until", [math.inf, 1893456000_000, sys.maxsize])
def test_a_victim_that_changes_can_lose_an_endless_exemption(until):
    cluster = Cluster(plugin(exempt_until=lambda self, victim, _: until if victim.labels else None))
    cluster.apply(node("n1", cpu=1), pod("low", cpu=1, labels={"keep": ""}))
    cluster.apply(pod("p", cpu=1, priority=10))
    assert cluster.evicted == []
    cluster.apply(pod("low", cpu=1))
    assert cluster.evicted == ["low"]


def test_a_rejection_at_reserve_unreserves_those_that_were_asked_in_reverse():
    undone = []

    def reserver(name, verdict=None):
        return plugin(name, reserve=lambda *_: verdict, unreserve=lambda *_: undone.append(name))

    cluster = Cluster(reserver("A"), reserver("B", Reject("no licence")), reserver("C"))
    cluster.apply(node("n1"), pod("p"))
    assert undone == ["B", "A"]
    assert cluster.message("p") == "B rejected pod default/p at Reserve on node n1: no licence"


def test_a_wait_lasts_a_quarter_of_an_hour_at_most():
    cluster = Cluster(plugin(permit=lambda *_: Wait(math.inf)))
    cluster.apply(node("n1"), pod("p"))
    cluster.advance(899)
    assert cluster.waiting == ["p"]
    cluster.advance(1)
    assert cluster.waiting == []


def test_pre_bind_is_not_begun_for_a_pod_that_was_unreserved():
    calls = []
    world = plugged(
        plugin(
            unreserve=lambda self, pod, node: calls.append(f"unreserve {pod.name}"),
            pre_bind=lambda self, pod, node: calls.append(f"pre_bind {pod.name}"),
        )
    )
    world.paused = True
    world.add(node("n1"), pod("gone"), pod("stays"))
    world.delete("gone")
    world.paused = False
    world.run()
    assert calls == ["unreserve gone", "pre_bind stays"]


@pytest.mark.parametrize(
    ("method", "closed", "opened"),
    [
        ("pre_enqueue", False, True),
        ("filter", Reject("closed"), None),
        ("exempt_until", math.inf, None),
    ],
)
def test_retry_wakes_a_pod_that_the_plugin_held_up(method, closed, opened):
    door = plugin(answer=closed, **{method: lambda self, *_: self.answer})
    cluster = Cluster(door)
    cluster.apply(*crowded(), pod("p", cpu=1, priority=10))
    cluster.plugin(door).answer = opened
    cluster.advance(3600)
    assert cluster.node_of("p") is None

    cluster.plugin(door).retry()
    cluster.advance(0)
    assert cluster.node_of("p") == "n2"


@pytest.mark.parametrize("method", ["reserve", "permit", "pre_bind"])
def test_a_pod_that_was_turned_back_may_evict_again_after_retry(method):
    door = plugin(answer=None, **{method: lambda self, pod, node: self.answer})
    cluster = Cluster(door)
    cluster.plugin(door).answer = Reject("closed")
    cluster.apply(node("n1", cpu=1), pod("p", cpu=1, priority=10))
    cluster.apply(pod("low", cpu=1, node="n1"))
    cluster.plugin(door).answer = None
    cluster.advance(3600)
    assert cluster.evicted == []

    cluster.plugin(door).retry()
    cluster.advance(0)
    assert (cluster.evicted, cluster.node_of("p")) == (["low"], "n1")


def failing(method, value=None):
    """Raises in this method for the pod `p`, while `broken`."""

    def call(self, *args):
        if self.broken and "p" in [each.name for each in args]:
            raise KeyError("price")
        return value

    return plugin(broken=True, **{method: call})


def errors(world):
    return [str(each.error) for each in world.reports if isinstance(each, Failed | Fault)]


@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("pre_enqueue", True),
        ("filter", None),
        ("score", 0),
        ("reserve", None),
        ("permit", None),
        ("pre_bind", None),
    ],
)
def test_an_exception_fails_one_attempt_of_one_pod(method, value):
    world = plugged(failing(method, value))
    world.add(node("n1"), node("n2", cpu=64), pod("p", cpu=1), pod("other", cpu=1))
    assert errors(world) == [f"Plugin Mine failed in {method}: KeyError('price')"]
    assert world.message("p") == f"Plugin Mine failed in {method}: KeyError('price')"
    assert (world.condition("p")["reason"], world.node_of("other")) == ("SchedulerError", "n2")

    world.plugins["Mine"].broken = False
    world.advance(1)
    assert world.node_of("p") == "n2"


def test_an_exemption_that_raises_evicts_nobody():
    world = plugged(failing("exempt_until"))
    world.add(*crowded(), pod("p", cpu=1, priority=10))
    assert errors(world) == ["Plugin Mine failed in exempt_until: KeyError('price')"]
    # It is asked about other namespaces' pods, which its words may name.
    assert world.message("p") == "Plugin Mine failed in exempt_until."
    assert world.evicted == []


def test_an_exception_in_waiting_pod_changed_ends_the_wait():
    world = plugged(type("Mine", (failing("waiting_pod_changed"),), {"permit": lambda *_: Wait(9)}))
    world.add(node("n1"), pod("p"))
    world.change(pod("p", labels={"new": ""}))
    assert world.message("p") == "Plugin Mine failed in waiting_pod_changed: KeyError('price')"
    assert world.plugins["Mine"].waiting_pods() == []


def test_an_exception_in_unreserve_does_not_keep_the_others_from_theirs():
    undone = []
    first = plugin("First", unreserve=lambda *_: undone.append("First"), permit=lambda *_: Wait(9))
    world = plugged(first, failing("unreserve"))
    world.add(node("n1"), pod("p"))
    world.delete("p")
    assert errors(world) == ["Plugin Mine failed in unreserve: KeyError('price')"]
    assert undone == ["First"]


def test_an_exception_in_post_bind_is_reported_and_the_pod_stays_bound():
    world = plugged(failing("post_bind"))
    world.add(node("n1"), pod("p"))
    assert errors(world) == ["Plugin Mine failed in post_bind: KeyError('price')"]
    assert world.node_of("p") == "n1"


def test_a_plugin_cannot_end_the_process():
    world = plugged(plugin(filter=lambda *_: sys.exit(3)))
    world.add(node("n1"), pod("p"))
    assert errors(world) == ["Plugin Mine failed in filter: SystemExit(3)"]


@pytest.mark.parametrize("method", ["__init__", "start"])
def test_a_plugin_that_cannot_start_stops_the_scheduler_from_starting(method):
    with pytest.raises(Exception, match=r"^Plugin Mine failed in start: KeyError\('token'\)$"):
        plugged(plugin(filter=lambda *_: None, **{method: lambda self: {}["token"]}))


@pytest.mark.parametrize(
    ("method", "value", "complaint"),
    [
        ("pre_enqueue", None, "None, not True or False"),
        ("filter", False, "False, not None or Reject"),
        ("filter", Reject(3), "Reject(reason=3), not None or Reject"),
        ("score", 101, "101, not a whole number from 0 to 100"),
        ("score", -1, "-1, not a whole number from 0 to 100"),
        ("score", 0.5, "0.5, not a whole number from 0 to 100"),
        ("score", True, "True, not a whole number from 0 to 100"),
        ("exempt_until", True, "True, not None or a Unix time"),
        ("exempt_until", math.nan, "nan, not None or a Unix time"),
        ("reserve", Wait(1), "Wait(seconds=1), not None or Reject"),
        ("permit", False, "False, not None, Wait or Reject"),
        ("permit", Wait("1"), "Wait(seconds='1'), not None, Wait or Reject"),
        ("permit", Wait(None), "Wait(seconds=None), not None, Wait or Reject"),
        ("pre_bind", "no", "'no', not None or Reject"),
    ],
)
def test_a_wrong_return_value_is_an_error(method, value, complaint):
    world = plugged(plugin(**{method: lambda *_: value}))
    cluster = crowded() if method == "exempt_until" else [node("n1"), node("n2")]
    world.add(*cluster, pod("p", cpu=1, priority=10))
    assert errors(world) == [f"Plugin Mine failed in {method}: returned {complaint}"]
    assert world.message("p").startswith(f"Plugin Mine failed in {method}")
    assert (world.node_of("p"), world.evicted) == (None, [])


class LimitArgs(Args, frozen=True):
    most_pods: int
    zones: tuple[str, ...] = ()

    def __post_init__(self):
        if self.most_pods < 1:
            raise ValueError("mostPods: must be at least 1")


Limit = plugin("Limit", Args=LimitArgs, filter=lambda *_: None)


def test_args_arrive_typed():
    cluster = Cluster(Limit, args={Limit: {"mostPods": 2, "zones": ["a"]}})
    assert cluster.plugin(Limit).args == LimitArgs(2, ("a",))


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (None, "[Limit].args.mostPods: is required"),
        ({}, "[0].args.mostPods: is required"),
        ({"mostPods": "2"}, "[0].args.mostPods: expected a whole number, got a string"),
        ({"mostPods": 0}, "[0].args.mostPods: must be at least 1"),
        ({"most_pods": 2}, '[0].args: unknown field "most_pods"; did you mean "mostPods"?'),
    ],
)
def test_bad_args_are_refused_with_their_path(args, complaint):
    with pytest.raises(ValueError, match="args") as raised:
        Cluster(Limit, args=None if args is None else {Limit: args})
    assert str(raised.value).splitlines()[0] == f"profiles[0].pluginConfig{complaint}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module whose attribute `name` has an entry point."""
    modules = []

    def write(source, name="Mine"):
        modules.append(module := f"mine{len(modules)}")
        write_package(tmp_path, module, f"from scheduler.plugin import *\n{source}", name)
        monkeypatch.syspath_prepend(tmp_path)
        hidden_plugins.cache_clear()

    yield write
    external.installed.cache_clear()
    hidden_plugins.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


GOOD = "class Mine(Plugin):\n def filter(self, pod, node): return Reject('never')"


def enabling(name="Mine", point="multiPoint"):
    return {"profiles": [{"plugins": {point: {"enabled": [{"name": name}]}}}]}


def refusal(config):
    with pytest.raises(ConfigError) as raised:
        configured(config)
    return str(raised.value).partition(".enabled[0]: ")[2]


def test_an_installed_plugin_is_enabled_by_its_entry_points_name(install):
    install(GOOD)
    world = World(enabling())
    world.add(node("n1"), pod("p"))
    assert world.message("p") == "0/1 nodes are available: 1 never."
    assert refusal(enabling("Mien")) == 'unknown plugin "Mien"; did you mean "Mine"?'
    assert refusal(enabling(point="score")) == "Mine does not run at score, only at filter"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('torch')", "mine0:Mine cannot be imported: ImportError('torch')"),
        ("raise ValueError('port')", "mine0:Mine cannot be imported: ValueError('port')"),
        ("raise SystemExit(0)", "mine0:Mine cannot be imported: SystemExit(0)"),
        ("class Mine: ...", "<class 'mine0.Mine'> is not a subclass of scheduler.plugin.Plugin"),
        ("Mine = 3", "3 is not a subclass of scheduler.plugin.Plugin"),
        (f"{GOOD}\n Args = dict", "its Args is not a subclass of scheduler.plugin.Args"),
        (f"{GOOD}\n Args = {{}}", "its Args is not a subclass of scheduler.plugin.Args"),
        (f"{GOOD}\n async def post_bind(*_): ...", "its post_bind is async; use a plain def"),
        (
            "class Mine(Plugin): ...",
            "it defines none of the methods pre_enqueue, filter, exempt_until, score, reserve, "
            "unreserve, permit, pre_bind, post_bind",
        ),
    ],
)
def test_an_unusable_plugin_harms_only_a_configuration_that_names_it(install, source, cause):
    install(source)
    configured()
    assert refusal(enabling()) == f'the plugin "Mine" is unusable: {cause}'


def test_two_plugins_of_one_name_are_refused(install):
    install(GOOD)
    install(GOOD)
    assert refusal(enabling()) == (
        'the plugin "Mine" is unusable: '
        "both mine0:Mine and mine1:Mine are installed under that name"
    )


@pytest.mark.parametrize("name", ["NodeAffinity", "DefaultPreemption", "NodeLabel"])
def test_an_installed_plugin_with_a_built_ins_name_is_never_passed_over_in_silence(install, name):
    install(GOOD.replace("Mine", name), name)
    fault = (
        f'the installed plugin mine0:{name} cannot run, since "{name}" is the name of a built-in '
        "plugin; rename its entry point, or uninstall it"
    )

    assert refusal(enabling(name)) == fault
    assert load_config().notes == (fault,)


def test_the_testing_kit_refuses_a_built_ins_name_too():
    with pytest.raises(ValueError, match=r'^"NodePorts" is the name of a built-in plugin; rename'):
        Cluster(plugin("NodePorts", filter=lambda *_: None))
