# Pods that name tenure may preempt. Pods that name tenure-backfill only take room that is free.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: tenure
  - schedulerName: tenure-backfill
    plugins:
      postFilter:
        disabled:
          - name: PreemptionToleration
