# Two teams share two nodes. Vision has borrowed what Speech did not use, and Speech wants it back.
apiVersion: v1
kind: List
items:
  - apiVersion: scheduling.x-k8s.io/v1alpha1
    kind: ElasticQuota
    metadata: {name: speech, namespace: speech}
    spec:
      min: {nvidia.com/gpu: 8}
  - apiVersion: scheduling.x-k8s.io/v1alpha1
    kind: ElasticQuota
    metadata: {name: vision, namespace: vision}
    spec:
      min: {nvidia.com/gpu: 8}
      max: {nvidia.com/gpu: 16}
  - &node
    apiVersion: v1
    kind: Node
    metadata: {name: gpu-a}
    status:
      allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
  - <<: *node
    metadata: {name: gpu-b}
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: transcribe, namespace: speech}
    spec: &spec
      schedulerName: tenure
      containers:
        - name: main
          image: busybox
          resources: {limits: {nvidia.com/gpu: "8"}}
  - <<: *pod
    metadata: {name: detect, namespace: vision}
    spec: {<<: *spec, nodeName: gpu-a}
    status: {phase: Running, startTime: "2030-01-01T08:00:00Z", conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2030-01-01T08:00:00Z"}]}
  - <<: *pod
    metadata: {name: segment, namespace: vision}
    spec: {<<: *spec, nodeName: gpu-b}
    status: {phase: Running, startTime: "2030-01-01T11:00:00Z", conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2030-01-01T11:00:00Z"}]}
