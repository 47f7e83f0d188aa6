apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: Approval
          - name: Cheapest
            weight: 5
    pluginConfig:
      - name: Cheapest
        args:
          highestPrice: 10
