{{- if and .Values.elasticQuotaCRD.enabled (not .Values.shadow) -}}
{{- $name := "elasticquotas.scheduling.x-k8s.io" }}
{{- $there := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- $notes := dig "metadata" "annotations" dict $there }}
{{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
{{- /* One that scheduler-plugins or another release has installed is left to them. */}}
{{- if or (not $there) (deepEqual $owner (list .Release.Namespace .Release.Name)) -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every ElasticQuota in the cluster.
    helm.sh/resource-policy: keep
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
            {{- $spec := dict "min" "What is guaranteed to the team." "max" "What the team may use, with all that it borrows." }}
            {{- range $part, $fields := dict "spec" $spec "status" (dict "used" "What its pods request.") }}
            {{ $part }}:
              type: object
              properties:
                {{- range $field, $text := $fields }}
                {{ $field }}:
                  description: {{ $text }}
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$'
                {{- end }}
            {{- end }}
---
{{ end -}}
# Whoever may write a quota can raise it, so the roles view, edit and admin only read them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tenure.clusterName" . }}:view-quotas
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "tenure.labels" . | nindent 4 }}
rules:
  - {verbs: [get, list, watch], apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas]}
{{- end }}
