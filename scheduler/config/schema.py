"""KubeSchedulerConfiguration v1 as kube-scheduler 1.34 has it. None stands for "not set"."""

from typing import Annotated, Any

from msgspec import Meta, Struct

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

_INT32 = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=_INT32)]
Positive = Annotated[int, Meta(ge=1, le=_INT32)]
Percentage = Annotated[int, Meta(ge=0, le=100)]
# Checked where it is read, so that a bare number is told that it needs a unit.
Duration = Any


class ConfigSection(Struct, frozen=True, rename="camel"):
    pass


class PluginEntry(ConfigSection, frozen=True):
    name: str
    weight: Count = 0


class PluginSet(ConfigSection, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(ConfigSection, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class PluginConfig(ConfigSection, frozen=True):
    name: str
    args: dict[str, Any] = {}


class ProfileSection(ConfigSection, frozen=True):
    scheduler_name: str = ""
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class ClientConnection(ConfigSection, frozen=True):
    kubeconfig: str = ""
    qps: Annotated[float, Meta(ge=-_INT32, le=_INT32)] = 0
    burst: Count = 0
    accept_content_types: str | None = None
    content_type: str | None = None


class LeaderElectionSection(ConfigSection, frozen=True):
    leader_elect: bool = True
    lease_duration: Duration = "0"
    renew_deadline: Duration = "0"
    retry_period: Duration = "0"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class Configuration(ConfigSection, frozen=True):
    api_version: str = API_VERSION
    kind: str = KIND
    profiles: tuple[ProfileSection, ...] = ()
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElectionSection = LeaderElectionSection()
    extenders: tuple[Any, ...] = ()
    parallelism: Positive | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    enable_profiling: bool | None = None
    enable_contention_profiling: bool | None = None
    delay_cache_until_active: bool | None = None
