apiVersion: batch/v1
kind: Job
metadata:
  name: workers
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
      annotations:
        tenure/gang-size: "3"
    spec:
      schedulerName: tenure
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: "1", memory: 64Mi}
