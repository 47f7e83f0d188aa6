"""What Prometheus scrapes."""

from prometheus_client.parser import text_string_to_metric_families

from tests.builders import node, pod, priority_class
from tests.rig import eventually


def test_metrics_follow_pods_under_the_names_that_dashboards_know(api, proxy, tenure, see):
    api.create(node("n1", cpu=1), priority_class("batch", 10, minimum=1000, seconds=-1))
    api.create(priority_class("urgent", 100), pod("gated", schedulingGates=[{"name": "a"}]))
    scheduler = tenure(kubeconfig=proxy.kubeconfig)
    metric = scheduler.metric

    def queues():
        names = ("active", "backoff", "gated", "unschedulable")
        return [metric("scheduler_pending_pods", queue=name) for name in names]

    assert scheduler.get("/healthz").data == scheduler.get("/readyz").data == b"ok\n"
    assert scheduler.get("/metrics").headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert metric("tenure_build_info") == 1
    assert metric("tenure_oldest_pending_pod_age_seconds") == 0

    api.create(pod("training", cpu=1, priority_class="batch", terminationGracePeriodSeconds=0))
    see.event("training", "Scheduled")
    api.create(pod("urgent", cpu=1, priority_class="urgent"))
    see.event("urgent", "FailedScheduling")
    assert queues() == [0, 0, 1, 1]
    assert metric("scheduler_schedule_attempts_total", profile="tenure", result="scheduled") == 1
    assert metric("scheduler_schedule_attempts_total", result="unschedulable") == 1
    assert metric("scheduler_unschedulable_pods", plugin="NodeResourcesFit") == 1
    assert metric("scheduler_unschedulable_pods", plugin="NodePorts") == 0
    assert metric("scheduler_preemption_attempts_total") == 1
    assert metric("scheduler_preemption_victims_count") == 0
    assert metric("tenure_toleration_blocked_pods", profile="tenure") == 1
    eventually(lambda: 1 < metric("tenure_oldest_pending_pod_age_seconds") < 300)

    api.delete("PriorityClass", "batch")
    see.event("urgent", "Scheduled")
    assert queues() == [0, 0, 1, 0]
    assert metric("scheduler_scheduling_attempt_duration_seconds_count", result="scheduled") == 2
    assert metric("scheduler_pod_scheduling_sli_duration_seconds_count") == 2
    assert metric("scheduler_pod_scheduling_sli_duration_seconds_count", attempts="1") == 1
    assert metric("scheduler_preemption_victims_sum") == 1
    assert metric("scheduler_unschedulable_pods") == 0
    assert metric("tenure_toleration_blocked_pods") == 0
    assert metric("tenure_oldest_pending_pod_age_seconds") == 0
    # The first is a dry run.
    eventually(lambda: metric("tenure_api_requests_total", verb="DELETE", code="200") == 2)

    proxy.cut_watches("/nodes$")
    eventually(lambda: metric("tenure_watch_restarts_total", resource="nodes") == 1)

    families = text_string_to_metric_families(scheduler.get("/metrics").data.decode())
    assert {
        family.name: (family.type, *sorted({k for s in family.samples for k in s.labels} - {"le"}))
        for family in families
        if not family.name.startswith("process_")
    } == {
        "leader_election_master_status": ("gauge", "name"),
        "scheduler_cache_size": ("gauge", "type"),
        "scheduler_pending_pods": ("gauge", "queue"),
        "scheduler_permit_wait_duration_seconds": ("histogram",),
        "scheduler_pod_scheduling_attempts": ("histogram",),
        "scheduler_pod_scheduling_sli_duration_seconds": ("histogram", "attempts"),
        "scheduler_preemption_attempts": ("counter",),
        "scheduler_preemption_victims": ("histogram",),
        "scheduler_schedule_attempts": ("counter", "profile", "result"),
        "scheduler_scheduling_algorithm_duration_seconds": ("histogram",),
        "scheduler_scheduling_attempt_duration_seconds": ("histogram", "profile", "result"),
        "scheduler_unschedulable_pods": ("gauge", "plugin", "profile"),
        "tenure_api_requests": ("counter", "code", "verb"),
        "tenure_broken_gang_since_timestamp_seconds": ("gauge",),
        "tenure_broken_gangs": ("gauge",),
        "tenure_build_info": ("gauge", "python", "version"),
        "tenure_conflicts": ("counter", "reason"),
        "tenure_events_dropped": ("counter",),
        "tenure_free_gpu_nodes": ("gauge",),
        "tenure_gave_way": ("counter", "result"),
        "tenure_half_bound_gangs": ("gauge", "profile"),
        "tenure_hold_slips": ("counter", "cause"),
        "tenure_holds": ("gauge",),
        "tenure_invalid_quotas": ("gauge",),
        **{f"tenure_quota_{x}": ("gauge",) for x in ("min", "max", "used", "borrowed", "lent")},
        "tenure_quota_waiting_jobs": ("gauge",),
        "tenure_quota_reclaimed_pods": ("counter",),
        "tenure_hold_idle_gpu_seconds": ("counter",),
        "tenure_job_wait_seconds": ("histogram", "gpus"),
        "tenure_oldest_stalled_pod_age_seconds": ("gauge", "profile"),
        "tenure_idle_gpus": ("gauge",),
        "tenure_invalid_toleration_policies": ("gauge",),
        "tenure_oldest_pending_pod_age_seconds": ("gauge", "profile"),
        "tenure_oldest_pending_gang_age_seconds": ("gauge", "profile"),
        "tenure_plugin_errors": ("counter",),
        "tenure_preemption_lost_cpu_seconds": ("counter",),
        "tenure_preemption_lost_gpu_seconds": ("counter",),
        "tenure_ready": ("gauge",),
        "tenure_stranded_gpus": ("gauge",),
        "tenure_toleration_blocked_pods": ("gauge", "profile"),
        "tenure_pending_gangs": ("gauge", "profile"),
        "tenure_waiting_pods": ("gauge", "profile"),
        "tenure_watch_restarts": ("counter", "reason", "resource"),
    }


def test_gpus_are_counted_as_idle_stranded_and_whole_free_nodes(api, tenure, see):
    api.create(*(node(name, gpu=8) for name in "abc"), node("plain"))
    api.create(node("cordoned", gpu=8, unschedulable=True))
    unpacked = {"multiPoint": {"disabled": [{"name": "Fragmentation"}]}}
    scheduler = tenure({"profiles": [{"schedulerName": "spread", "plugins": unpacked}, {}]})

    def gpus():
        names = ("tenure_idle_gpus", "tenure_stranded_gpus", "tenure_free_gpu_nodes")
        return [scheduler.metric(name, resource="nvidia.com/gpu") for name in names]

    eventually(lambda: gpus() == [24, 0, 3])

    api.create(pod("small", gpu=1), pod("large", gpu=8))
    assert see.node_of("small") != see.node_of("large")
    # Half of the pods could not use the seven GPUs beside the small one.
    assert gpus() == [15, 3.5, 1]
