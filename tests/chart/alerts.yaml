# For each alert: series on which it stays quiet, and series on which it fires, with these labels.
# A series is a name, labels beside those of the release, and promtool's values for an hour.
TenureNotScheduling:
  quiet:
    - [leader_election_master_status, {instance: a, name: tenure}, 1x60]
    - [tenure_ready, {instance: a}, 1x60]
    - [tenure_ready, {instance: b}, 0x60]
  firing:
    - [leader_election_master_status, {instance: a, name: tenure}, 1x60]
    - [tenure_ready, {instance: a}, 0x60]
    - [leader_election_master_status, {instance: b, name: tenure}, 0x60]
    - [tenure_ready, {instance: b}, 1x60]
    - [leader_election_master_status, {service: another, name: another}, 1x60]
    - [tenure_ready, {service: another}, 1x60]
  labels: [{severity: critical}]
TenureReplicaNotReady:
  quiet:
    - [tenure_ready, {instance: a}, 1x55 0x4]
    - [up, {instance: a}, 1x60]
  firing:
    - [tenure_ready, {instance: a}, 0x60]
    - [up, {instance: a}, 1x60]
    - [up, {instance: b}, 0x60]
  labels: [{severity: warning, instance: a}, {severity: warning, instance: b}]
TenureNoStandby:
  quiet:
    - [tenure_ready, {instance: a}, 1x60]
    - [tenure_ready, {instance: b}, 1x60]
  firing:
    - [tenure_ready, {instance: a}, 1x60]
  labels: [{severity: warning}]

TenureAPIErrors:
  quiet:
    - [tenure_api_requests_total, {code: "201"}, 0+100x60]
    - [tenure_api_requests_total, {code: "409"}, 0+50x60]
    - [tenure_api_requests_total, {code: "500"}, 0+1x60]
  firing:
    - [tenure_api_requests_total, {code: "201"}, 0+100x60]
    - [tenure_api_requests_total, {code: "0"}, 0+4x60]
    - [tenure_api_requests_total, {code: "503"}, 0+4x60]
  labels: [{severity: warning}]
TenureSchedulingErrors:
  quiet:
    - [scheduler_schedule_attempts_total, {profile: gpu, result: error}, 0x55 9x4]
    - [scheduler_schedule_attempts_total, {profile: gpu, result: unschedulable}, 0+9x60]
  firing:
    - [scheduler_schedule_attempts_total, {profile: gpu, result: error}, 0+1x60]
  labels: [{severity: warning, profile: gpu}]
TenureFallingBehind:
  quiet:
    - [scheduler_pending_pods, {queue: active}, 0x55 5000x4]
    - [scheduler_pending_pods, {queue: unschedulable}, 5000x60]
    - [scheduler_pending_pods, {queue: active, service: kube-scheduler}, 5000x60]
  firing:
    - [scheduler_pending_pods, {queue: active}, 101x60]
  labels: [{severity: warning}]
TenureInvalidTolerationPolicy:
  quiet:
    - [tenure_invalid_toleration_policies, {instance: a}, 0x60]
  firing: # Also across a change of leader.
    - [tenure_invalid_toleration_policies, {instance: a}, 1x55 stale]
    - [tenure_invalid_toleration_policies, {instance: b}, _x56 1x4]
  labels: [{severity: warning}]
TenureInvalidQuota:
  quiet:
    - [tenure_invalid_quotas, {instance: a}, 0x55 1x4]
  firing:
    - [tenure_invalid_quotas, {instance: a}, 1x60]
  labels: [{severity: warning}]
TenureGangHalfBound:
  quiet:
    - [tenure_half_bound_gangs, {profile: gpu}, 0x55 1x4]
    - [tenure_pending_gangs, {profile: gpu}, 9x60]
  firing: # Also across a change of leader.
    - [tenure_half_bound_gangs, {profile: gpu, instance: a}, 1x55 stale]
    - [tenure_half_bound_gangs, {profile: gpu, instance: b}, _x56 1x4]
  labels: [{severity: warning, profile: gpu}]
TenureGangBroken:
  quiet: # One that is evicted after ten minutes is dealt with.
    - [tenure_broken_gangs, {}, 0x49 1x11]
  firing:
    - [tenure_broken_gangs, {instance: a}, 1x55 stale]
    - [tenure_broken_gangs, {instance: b}, _x56 1x4]
  labels: [{severity: warning}]
TenurePluginErrors:
  quiet:
    - [tenure_plugin_errors_total, {plugin: Approval, method: permit}, 1x55 9x4]
  firing:
    - [tenure_plugin_errors_total, {plugin: Approval, method: permit}, 1+1x60]
  labels: [{severity: warning, plugin: Approval}]
TenureNodeOvercommitted:
  quiet:
    - [tenure_conflicts_total, {reason: NodeOvercommitted}, 0x20 1x39]
    - [tenure_conflicts_total, {reason: ProtectedPodEvicted}, 0+1x60]
  firing:
    - [tenure_conflicts_total, {reason: NodeOvercommitted}, 0x40 1x19]
  labels: [{severity: warning}]
TenureDeviceAllocatedTwice:
  quiet:
    - [tenure_conflicts_total, {reason: DeviceAllocatedTwice}, 0x20 1x39]
    - [tenure_conflicts_total, {reason: NodeOvercommitted}, 0+1x60]
  firing:
    - [tenure_conflicts_total, {reason: DeviceAllocatedTwice}, 0x40 1x19]
  labels: [{severity: warning}]
TenureProtectedPodEvicted:
  quiet:
    - [tenure_conflicts_total, {reason: ProtectedPodEvicted}, 0x20 1x39]
    - [tenure_conflicts_total, {reason: DeviceAllocatedTwice}, 0+1x60]
  firing:
    - [tenure_conflicts_total, {reason: ProtectedPodEvicted}, 0x40 1x19]
  labels: [{severity: warning}]
TenurePodPendingLong:
  quiet: # A large job may wait in line for days.
    - [tenure_oldest_pending_pod_age_seconds, {profile: gpu}, 259200+60x60]
    - [tenure_oldest_stalled_pod_age_seconds, {profile: gpu}, 0+60x60]
  firing:
    - [tenure_oldest_stalled_pod_age_seconds, {profile: gpu}, 21600+60x60]
    - [tenure_oldest_pending_pod_age_seconds, {profile: cpu}, 604800+60x60]
  labels: [{severity: info, profile: gpu}, {severity: info, profile: cpu}]
