{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tenure.selectorLabels" . | nindent 6 }}
  # Not Egress: there is no portable way to select the API server.
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
