# Two GPU nodes and a plain one. A protected training job fills one of the GPU nodes.
apiVersion: v1
kind: List
items:
  - &gpu-node
    apiVersion: v1
    kind: Node
    metadata:
      name: gpu-a
      labels: {kubernetes.io/hostname: gpu-a}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      capacity: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 4, pods: 110}
  - <<: *gpu-node
    metadata:
      name: gpu-b
      labels: {kubernetes.io/hostname: gpu-b}
  - apiVersion: v1
    kind: Node
    metadata:
      name: plain
      labels: {kubernetes.io/hostname: plain}
    status:
      capacity: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: batch
  annotations:
    preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "10000"
    preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "3600"
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: v1
kind: Pod
metadata:
  name: training
  creationTimestamp: "2030-01-01T11:30:00Z"
spec:
  nodeName: gpu-a
  schedulerName: tenure
  priorityClassName: batch
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - name: main
      image: trainer
      resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 4}}
