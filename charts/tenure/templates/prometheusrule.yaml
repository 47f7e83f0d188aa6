{{- if .Values.prometheusRule.enabled -}}
{{- $ours := include "tenure.series" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    # Each has an entry in docs/alerts.md.
    - name: tenure
      rules:
        {{- if not .Values.shadow }}
        - alert: TenureNotScheduling
          expr: |
            absent(leader_election_master_status{ {{- $ours -}} } == 1
              and ignoring (name) tenure_ready{ {{- $ours -}} } == 1)
          for: 5m
          labels:
            severity: critical
            namespace: {{ .Release.Namespace | quote }}
            service: {{ include "tenure.fullname" . }}
          annotations:
            summary: No replica of tenure is both leading and ready.
        {{- end }}
        - alert: TenureReplicaNotReady
          expr: |
            (tenure_ready{ {{- $ours -}} } or up{ {{- $ours -}} }) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A replica of tenure is not ready, or cannot be scraped.
        {{- if and (gt (int .Values.replicaCount) 1) (not .Values.shadow) }}
        - alert: TenureNoStandby
          expr: |
            count by (namespace, service) (tenure_ready{ {{- $ours -}} }) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Only one replica of tenure is running.
        {{- end }}
        - alert: TenureAPIErrors
          expr: |
            sum by (namespace, service) (rate(tenure_api_requests_total{ {{- $ours }}, code=~"0|401|403|429|5.."}[5m]))
              / sum by (namespace, service) (rate(tenure_api_requests_total{ {{- $ours -}} }[5m])) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 5% of tenure's requests to the API server fail.
        - alert: TenureSchedulingErrors
          expr: |
            sum by (namespace, service, profile) (rate(scheduler_schedule_attempts_total{ {{- $ours }}, result="error"}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Attempts to schedule keep ending in errors.
        - alert: TenureFallingBehind
          expr: |
            sum by (namespace, service) (scheduler_pending_pods{ {{- $ours }}, queue="active"}) > 100
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 100 pods are waiting for an attempt.
        - alert: TenureInvalidTolerationPolicy
          expr: |
            max by (namespace, service) (tenure_invalid_toleration_policies{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A PriorityClass has a toleration policy that is invalid or protects against nobody.
        - alert: TenureInvalidQuota
          expr: |
            max by (namespace, service) (tenure_invalid_quotas{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: An ElasticQuota has a mistake, and its team's jobs may not start.
        - alert: TenureGangHalfBound
          expr: |
            max by (namespace, service, profile) (tenure_half_bound_gangs{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A gang holds nodes with too few members to run.
        - alert: TenureGangBroken
          expr: |
            max by (namespace, service) (tenure_broken_gangs{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A gang has lost members, and was neither mended nor evicted.
        - alert: TenurePluginErrors
          expr: |
            sum by (namespace, service, plugin) (rate(tenure_plugin_errors_total{ {{- $ours -}} }[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Calls of a plugin keep failing.
        - alert: TenureNodeOvercommitted
          expr: |
            sum by (namespace, service) (increase(tenure_conflicts_total{ {{- $ours }}, reason="NodeOvercommitted"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The pods bound to a node ask for more than it has.
        - alert: TenureDeviceAllocatedTwice
          expr: |
            sum by (namespace, service) (increase(tenure_conflicts_total{ {{- $ours }}, reason="DeviceAllocatedTwice"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A device is allocated to two claims.
        - alert: TenureProtectedPodEvicted
          expr: |
            sum by (namespace, service) (increase(tenure_conflicts_total{ {{- $ours }}, reason="ProtectedPodEvicted"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Another scheduler evicted a protected pod.
        - alert: TenurePodPendingLong
          expr: |
            max by (namespace, service, profile) (tenure_oldest_stalled_pod_age_seconds{ {{- $ours -}} }) > 6 * 3600
              or max by (namespace, service, profile) (tenure_oldest_pending_pod_age_seconds{ {{- $ours -}} }) > 7 * 86400
          for: 5m
          labels: {severity: info}
          annotations:
            summary: A pod has been pending for over six hours without a place in line, or for over a week.
{{- end }}
