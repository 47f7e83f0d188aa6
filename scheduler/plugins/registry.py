"""Every plugin that a configuration may name, and the default profile."""

from scheduler.framework.points import Plugin
from scheduler.plugins.causes import Causes
from scheduler.plugins.coscheduling.group_events import GroupEvents
from scheduler.plugins.coscheduling.plugin import Coscheduling
from scheduler.plugins.dynamic_resources.plugin import DynamicResources
from scheduler.plugins.fixed import DefaultBinder, NodeName, PrioritySort
from scheduler.plugins.fragmentation.plugin import Fragmentation
from scheduler.plugins.give_way.harm import HarmDetector
from scheduler.plugins.give_way.other_schedulers import OtherSchedulers
from scheduler.plugins.give_way.plugin import GiveWay
from scheduler.plugins.holds.autoscalers import HoldNominations
from scheduler.plugins.holds.backfill.plugin import Backfill
from scheduler.plugins.holds.plugin import Holds
from scheduler.plugins.holds.replans import PaceReplans
from scheduler.plugins.holds.sparing import SparePromises
from scheduler.plugins.image_locality import ImageLocality
from scheduler.plugins.inter_pod_affinity.plugin import InterPodAffinity
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from scheduler.plugins.node_ports import NodePorts
from scheduler.plugins.node_prefer_avoid_pods import NodePreferAvoidPods
from scheduler.plugins.node_resources.balanced_allocation import NodeResourcesBalancedAllocation
from scheduler.plugins.node_resources.fit import NodeResourcesFit
from scheduler.plugins.node_unschedulable import NodeUnschedulable
from scheduler.plugins.pod_topology_spread.plugin import PodTopologySpread
from scheduler.plugins.preemption.default import DefaultPreemption
from scheduler.plugins.preemption.throttle import PreemptionThrottle
from scheduler.plugins.preemption.toleration import PreemptionToleration
from scheduler.plugins.quota.plugin import ElasticQuota
from scheduler.plugins.quota.status import QuotaStatuses
from scheduler.plugins.scheduling_gates import SchedulingGates
from scheduler.plugins.taint_toleration import TaintToleration
from scheduler.plugins.topology.plugin import GangTopology
from scheduler.plugins.unsupported import Unsupported
from scheduler.plugins.volumes.node_volume_limits import NodeVolumeLimits
from scheduler.plugins.volumes.volume_binding import VolumeBinding
from scheduler.plugins.volumes.volume_restrictions import VolumeRestrictions
from scheduler.plugins.volumes.volume_zone import VolumeZone

# The default multiPoint list, in order, with the weights of those that score.
DEFAULTS: dict[type[Plugin], int] = {
    SchedulingGates: 0,
    PrioritySort: 0,
    NodeUnschedulable: 0,
    NodeName: 0,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 0,
    NodeResourcesFit: 1,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 1,
    VolumeZone: 0,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    NodeDeclaredFeatures: 0,
    PreemptionToleration: 0,
    ElasticQuota: 0,
    Backfill: 0,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    NodePreferAvoidPods: 10000,
    Fragmentation: 1,
    Coscheduling: 0,
    GiveWay: 0,
    DefaultBinder: 0,
}

_OPTIONAL: list[type[Plugin]] = [DefaultPreemption]
PLUGINS = {plugin.__name__: plugin for plugin in (*DEFAULTS, *_OPTIONAL)}
# What scheduler-plugins calls the plugin that reads ElasticQuotas.
CAPACITY_SCHEDULING = "CapacityScheduling"
PLUGINS[CAPACITY_SCHEDULING] = ElasticQuota

# A profile has at most one of these, or the first would evict whom the second spares.
PREEMPTION = (PreemptionToleration, DefaultPreemption)
# They go by what preemption has found, so they follow the others wherever a file names them.
LATE = (ElasticQuota, Backfill)

# No configuration can name these, so none can turn them off. They come first and last at a point.
FIRST: tuple[type[Plugin], ...] = (Unsupported, SparePromises, PaceReplans)
LAST: tuple[type[Plugin], ...] = (GangTopology, Holds, PreemptionThrottle)
OBSERVERS = (OtherSchedulers, HarmDetector, HoldNominations, Causes, QuotaStatuses, GroupEvents)
