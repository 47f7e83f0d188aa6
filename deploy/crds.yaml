# Rendered from charts/tenure by `make deploy`. Change the chart, not this file.
---
# Source: tenure/templates/crd-elasticquotas.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.x-k8s.io
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: ElasticQuota, plural: elasticquotas, singular: elasticquota, shortNames: [eq, eqs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: The guarantee and the limit of the team that works in its namespace.
          properties:
            spec:
              type: object
              properties:
                max:
                  description: What the team may use, with all that it borrows.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$'
                min:
                  description: What is guaranteed to the team.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$'
            status:
              type: object
              properties:
                used:
                  description: What its pods request.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$'

---
# Source: tenure/templates/crd-podgroups.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg, pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Cause, type: string, jsonPath: .metadata.annotations.tenure/cause}
        - {name: Starts-By, type: string, jsonPath: .metadata.annotations.tenure/starts-by}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            Pods that start together or not at all. A pod in the same namespace joins with the
            label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: How many members must fit before any is bound.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What must be free across the cluster before any member is bound.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$'
                scheduleTimeoutSeconds:
                  description: How long placed members may hold their room before they are bound.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Finished, Failed, or Unknown if half bound.
                  type: string
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                scheduleStartTime:
                  description: When the group reached its minimum. Its toleration runs from then.
                  type: string
                  format: date-time
                occupiedBy:
                  description: The owner, as scheduler-plugins' controller records it.
                  type: string

