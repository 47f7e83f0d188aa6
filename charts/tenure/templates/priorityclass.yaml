{{- /* Not system-cluster-critical: some clusters keep that to kube-system with a quota. */}}
{{- if not .Values.priorityClassName -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
value: 1000000000
description: For the pods of the tenure scheduler itself.
{{- end }}
