apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: training
  annotations:
    # For ten minutes after it is scheduled, only priority 10000 and above may evict such a pod.
    preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "10000"
    preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "600"
value: 100
---
apiVersion: v1
kind: Pod
metadata:
  name: first
spec:
  schedulerName: tenure
  priorityClassName: training
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 100m, memory: 64Mi}
