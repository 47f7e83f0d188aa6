{{- define "tenure.dashboard" -}}
title: tenure ({{ .Release.Namespace }}/{{ .Release.Name }})
uid: tenure-{{ include "tenure.clusterName" . | sha256sum | trunc 12 }}
schemaVersion: 39
refresh: 30s
time: {from: now-3h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
panels:
  {{- range $i, $panel := (.Files.Get "dashboard.yaml" | fromYaml).panels }}
  - id: {{ add1 $i }}
    type: timeseries
    title: {{ .title | quote }}
    gridPos: {"x": {{ mod $i 3 | mul 8 }}, "y": {{ div $i 3 | mul 8 }}, "w": 8, "h": 8}
    datasource: {type: prometheus, uid: "${datasource}"}
    fieldConfig:
      defaults: {min: 0, unit: {{ .unit | default "short" }}}
      overrides: []
    targets:
      {{- range $legend, $query := .queries }}
      - refId: {{ quote $legend }}
        legendFormat: {{ quote $legend }}
        expr: {{ replace "OURS" (include "tenure.series" $) $query | quote }}
      {{- end }}
  {{- end }}
{{- end }}

{{- if .Values.grafanaDashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenure.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labelsWith" (list . .Values.grafanaDashboard.labels) | nindent 4 }}
data:
  {{ include "tenure.clusterName" . }}.json: |
    {{- include "tenure.dashboard" . | fromYaml | toPrettyJson | nindent 4 }}
{{- end }}
