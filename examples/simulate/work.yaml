apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: web
          resources: {requests: {cpu: 2, memory: 4Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: evaluate}
spec:
  parallelism: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    spec:
      schedulerName: tenure
      priorityClassName: urgent
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: evaluator
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 3}}
