# A dump without its PriorityClasses, and a job whose pods only its operator can make.
apiVersion: v1
kind: Node
metadata: {name: n1}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
---
apiVersion: v1
kind: Pod
metadata: {name: old}
spec:
  nodeName: n1
  priorityClassName: batch
  priority: 100
  containers:
    - {name: main, image: busybox, resources: {requests: {cpu: 3}}}
---
apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  priority: 1000
  containers:
    - {name: main, image: busybox, resources: {requests: {cpu: 3}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: train}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - {name: tensorflow, image: tensorflow/tensorflow, resources: {requests: {cpu: 2}}}
