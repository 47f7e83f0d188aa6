# The Grafana dashboard's panels, three to a row. A query's key is its legend, and OURS stands for
# the labels of the release's series.
panels:
  - title: Replicas
    queries:
      leading: sum(leader_election_master_status{OURS})
      ready: sum(tenure_ready{OURS})
  - title: Pending pods
    queries:
      "{{queue}}": sum by (queue) (scheduler_pending_pods{OURS})
  - title: Oldest pending pod
    unit: s
    queries:
      "{{profile}}": max by (profile) (tenure_oldest_pending_pod_age_seconds{OURS})
      "{{profile}}, not in line": max by (profile) (tenure_oldest_stalled_pod_age_seconds{OURS})

  - title: Idle GPUs
    queries:
      "{{resource}}": max by (resource) (tenure_idle_gpus{OURS})
  - title: Stranded GPUs
    queries:
      "{{resource}}": max by (resource) (tenure_stranded_gpus{OURS})
  - title: Whole free GPU nodes
    queries:
      "{{resource}}": max by (resource) (tenure_free_gpu_nodes{OURS})

  - title: Mean wait of the jobs that started in the last hour
    unit: s
    queries:
      "{{gpus}} GPUs": sum by (gpus) (rate(tenure_job_wait_seconds_sum{OURS}[1h])) / sum by (gpus) (rate(tenure_job_wait_seconds_count{OURS}[1h]))
  - title: Their wait, 95th percentile
    unit: s
    queries:
      "{{gpus}} GPUs": histogram_quantile(0.95, sum by (gpus, le) (rate(tenure_job_wait_seconds_bucket{OURS}[1h])))
  - title: Holds
    queries:
      GPUs idle for holds: sum(rate(tenure_hold_idle_gpu_seconds_total{OURS}[$__rate_interval]))
      pods with a hold: sum(tenure_holds{OURS})

  - title: GPUs of the ten largest teams, and their guarantees
    queries:
      "{{quota}} uses": topk(10, sum by (quota) (tenure_quota_used{OURS, resource=~".*gpu.*"}))
      "{{quota}} is guaranteed": topk(10, sum by (quota) (tenure_quota_min{OURS, resource=~".*gpu.*"}))
  - title: GPUs borrowed and lent
    queries:
      "{{quota}} borrows": topk(10, sum by (quota) (tenure_quota_borrowed{OURS, resource=~".*gpu.*"}))
      "{{quota}} lends": topk(10, sum by (quota) (tenure_quota_lent{OURS, resource=~".*gpu.*"}))
  - title: Teams' waiting jobs, and pods evicted for a guarantee in the last hour
    queries:
      "{{quota}}": topk(10, sum by (quota) (tenure_quota_waiting_jobs{OURS}))
      evicted: sum(increase(tenure_quota_reclaimed_pods_total{OURS}[1h]))

  - title: Attempts
    unit: ops
    queries:
      "{{result}}": sum by (result) (rate(scheduler_schedule_attempts_total{OURS}[$__rate_interval]))
  - title: Latency, 99th percentile
    unit: s
    queries:
      one attempt: histogram_quantile(0.99, sum by (le) (rate(scheduler_scheduling_attempt_duration_seconds_bucket{OURS}[$__rate_interval])))
      queue to bound: histogram_quantile(0.99, sum by (le) (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{OURS}[$__rate_interval])))
  - title: Unschedulable pods, by plugin
    queries:
      "{{plugin}}": sum by (plugin) (scheduler_unschedulable_pods{OURS})

  - title: Preemption
    unit: ops
    queries:
      preemptions: sum(rate(scheduler_preemption_victims_count{OURS}[$__rate_interval]))
      victims: sum(rate(scheduler_preemption_victims_sum{OURS}[$__rate_interval]))
  - title: Toleration
    queries:
      pods held up: sum(tenure_toleration_blocked_pods{OURS})
      invalid policies: max(tenure_invalid_toleration_policies{OURS})
  - title: API requests, by status
    unit: reqps
    queries:
      "{{code}}": sum by (code) (rate(tenure_api_requests_total{OURS}[$__rate_interval]))

  - title: Gangs and Permit
    queries:
      gangs pending: sum(tenure_pending_gangs{OURS})
      gangs half bound: sum(tenure_half_bound_gangs{OURS})
      gangs broken: sum(tenure_broken_gangs{OURS})
      pods at Permit or pre-bind: sum(tenure_waiting_pods{OURS})
  - title: Oldest waiting gang
    unit: s
    queries:
      "{{profile}}": max by (profile) (tenure_oldest_pending_gang_age_seconds{OURS})
  - title: Slips of promised starts
    unit: ops
    queries:
      "{{cause}}": sum by (cause) (rate(tenure_hold_slips_total{OURS}[$__rate_interval]))
  - title: Plugin errors
    unit: ops
    queries:
      "{{plugin}}": sum by (plugin) (rate(tenure_plugin_errors_total{OURS}[$__rate_interval]))

  - title: Cache
    queries:
      "{{type}}": max by (type) (scheduler_cache_size{OURS})
  - title: Memory
    unit: bytes
    queries:
      "{{instance}}": process_resident_memory_bytes{OURS}
  - title: CPU, of one core
    unit: percentunit
    queries:
      "{{instance}}": rate(process_cpu_seconds_total{OURS}[$__rate_interval])
