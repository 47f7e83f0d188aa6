apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "tenure.config" . | nindent 4 }}
