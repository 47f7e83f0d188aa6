apiVersion: v1
kind: Service
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
  {{- /* With both ways of discovery, each replica would be counted twice. */}}
  {{- if not .Values.serviceMonitor.enabled }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "10251"
    prometheus.io/path: /metrics
  {{- end }}
spec:
  # Each replica has metrics of its own, so there is no load to balance.
  clusterIP: None
  ports:
    - {name: metrics, port: 10251, targetPort: metrics}
  selector:
    {{- include "tenure.selectorLabels" . | nindent 4 }}
