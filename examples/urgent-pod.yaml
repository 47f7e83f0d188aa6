# For `tenure explain -f`, on the cluster in simulate/cluster.yaml.
apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  schedulerName: tenure
  priorityClassName: urgent
  nodeSelector: {kubernetes.io/hostname: gpu-a}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - name: main
      image: evaluator
      resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}}
