{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  endpoints:
    - port: metrics
  selector:
    matchLabels:
      {{- include "tenure.selectorLabels" . | nindent 6 }}
{{- end }}
