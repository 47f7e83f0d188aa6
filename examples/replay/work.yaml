# Two GPU nodes. A sweep of small protected pods keeps them busy, and two large urgent pods come.
apiVersion: v1
kind: List
items:
  - &node
    apiVersion: v1
    kind: Node
    metadata: {name: gpu-a}
    status:
      capacity: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4, pods: 110}
  - <<: *node
    metadata: {name: gpu-b}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: batch
  annotations:
    preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "10000"
    preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "1800"
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep}
spec:
  parallelism: 8
  completions: 24
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations: {tenure/duration: 50m, tenure/checkpoint-interval: 20m}
    spec:
      priorityClassName: batch
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: evaluate}
spec:
  completions: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations: {tenure/arrival: 15m, tenure/duration: 25m}
    spec:
      priorityClassName: urgent
      restartPolicy: Never
      containers:
        - name: main
          image: evaluator
          resources: {limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 4}}
