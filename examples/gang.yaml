apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: training
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # Without this, the Job waits for up to 10 minutes before it replaces an evicted gang.
  backoffLimitPerIndex: 6
  maxFailedIndexes: 0
  # An eviction is not a failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: training
    spec:
      schedulerName: tenure
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: "1", memory: 64Mi}
