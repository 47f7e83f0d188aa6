apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: batch
  annotations:
    preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "10000"
    preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "3600"
value: 100
