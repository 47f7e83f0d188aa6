{{- if not .Values.shadow -}}
# Whoever may write a quota can raise it, so the roles view, edit and admin only read those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tenure.clusterName" . }}:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "tenure.labels" . | nindent 4 }}
rules:
  - {verbs: [get, list, watch], apiGroups: [scheduling.x-k8s.io], resources: [podgroups, elasticquotas]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tenure.clusterName" . }}:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- include "tenure.labels" . | nindent 4 }}
rules:
  - verbs: [create, update, patch, delete, deletecollection]
    apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
{{- end }}
