# The pending pods of a snapshot, with what tenure has recorded on them.
apiVersion: v1
kind: List
items:
  - &member
    apiVersion: v1
    kind: Pod
    metadata: &metadata
      name: train-0
      namespace: research
      creationTimestamp: "2030-01-01T08:40:00Z"
      labels: {scheduling.x-k8s.io/pod-group: train}
      annotations:
        tenure/cause: Holding
        tenure/hold: '{"node":"gpu-a","startsBy":"2030-01-01T14:00:40Z","awaitsEnds":true}'
    spec: &spec
      schedulerName: tenure
      restartPolicy: Never
      containers:
        - name: main
          resources: {requests: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "4"}}
    status:
      conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
  - <<: *member
    metadata:
      <<: *metadata
      name: train-1
      annotations:
        tenure/cause: Holding
        tenure/hold: '{"node":"gpu-b","startsBy":"2030-01-01T14:00:40Z","awaitsEnds":true}'
  - <<: *member
    metadata:
      name: tune-x7k2p
      namespace: vision
      creationTimestamp: "2030-01-01T11:48:00Z"
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tune, uid: "1", controller: true}]
      annotations: {tenure/cause: Queued}
    spec:
      <<: *spec
      containers:
        - name: main
          resources: {requests: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}}
