{{- /* Not system-cluster-critical: some clusters keep that to kube-system with a quota. */}}
{{- /* A shadow gets none, or its pod could evict others. */}}
{{- if not (or .Values.priorityClassName .Values.shadow) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
value: 1000000000
description: For the pods of the tenure scheduler itself.
{{- end }}
