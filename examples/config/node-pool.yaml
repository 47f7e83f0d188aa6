# Serves one node pool, under a name and a Lease of its own, with a cap on its requests.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 500
  burst: 1000
leaderElection:
  resourceNamespace: tenure
profiles:
  - schedulerName: tenure-training
    pluginConfig:
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - key: example.com/pool
                      operator: In
                      values: [training]
