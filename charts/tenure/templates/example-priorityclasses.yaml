{{- if and .Values.examplePriorityClasses.enabled (not .Values.shadow) -}}
{{- $scheduler := include "tenure.schedulerName" . -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $scheduler }}-batch
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
  annotations:
    preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "10000"
    preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "120"
value: 100
description: Runs for two minutes before anything but urgent work may evict it.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $scheduler }}-normal
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
value: 1000
description: Evicts batch work that has had its two minutes.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $scheduler }}-urgent
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
value: 10000
description: Evicts batch and normal work at once.
{{- end }}
