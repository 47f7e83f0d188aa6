"""How plugins from other packages are found and given their args."""

import sys

import pytest

from scheduler.config.errors import ConfigError
from scheduler.config.load import load_config
from scheduler.config.merge import hidden_plugins
from scheduler.plugin import Args
from scheduler.plugins import external
from scheduler.testing import Cluster
from tests.builders import node, pod
from tests.plugins.external import plugin
from tests.plugins.package import write_package
from tests.world import World, configured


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
