# A template for `tenure simulate --scale-up`.
apiVersion: v1
kind: Node
metadata: {name: gpu}
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  capacity: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 4, pods: 110}
