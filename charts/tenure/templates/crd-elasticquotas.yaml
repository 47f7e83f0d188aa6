{{- $name := "elasticquotas.scheduling.x-k8s.io" }}
{{- if include "tenure.installsCRD" (list . .Values.elasticQuotaCRD $name) }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
  annotations:
    {{- include "tenure.keep" . | nindent 4 }}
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
{{- end }}
