"""Configuration files in a line of YAML."""

import pytest

from scheduler.config.errors import ConfigError
from scheduler.config.load import parse_config
from scheduler.plugins.registry import LAST

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


def load(body, **options):
    return parse_config((HEADER + body).encode(), "config.yaml", **options)


def refusal(body, **options):
    with pytest.raises(ConfigError) as raised:
        load(body, **options)
    source, _, fault = str(raised.value).partition(": ")
    assert source == "config.yaml"
    return fault


def with_plugins(lists):
    return f"profiles: [{{plugins: {{{lists}}}}}]"


def with_args(plugin, args):
    return f"profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]}}]"


def names(plugins):
    return [plugin.__name__ for plugin in plugins if plugin not in LAST]
