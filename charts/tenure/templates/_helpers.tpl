{{/* The name of the release's objects in its own namespace. A Service's name has no dots. */}}
{{- define "tenure.fullname" -}}
{{ ternary .Release.Name (print .Release.Name "-tenure") (contains "tenure" .Release.Name) | replace "." "-" }}
{{- end }}

{{/* The name of those outside it. No namespace has a dot, so no two releases get the same. */}}
{{- define "tenure.clusterName" -}}
tenure.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{- define "tenure.selectorLabels" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tenure.labels" -}}
{{ include "tenure.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The labels and `more` of them, given as (list $ more). Ours win, since selectors need them. */}}
{{- define "tenure.labelsWith" -}}
{{ merge (include "tenure.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{/* Picks the release's series: kube-scheduler exports many of the same names. */}}
{{- define "tenure.series" -}}
namespace="{{ .Release.Namespace }}", service="{{ include "tenure.fullname" . }}"
{{- end }}

{{/* Sets `args` in (dict "profile" profile "plugin" name) to that plugin's, which it adds if need be. */}}
{{- define "tenure.findArgs" -}}
{{- $entry := dict }}
{{- range .profile.pluginConfig }}{{ if eq .name $.plugin }}{{ $entry = . }}{{ end }}{{ end }}
{{- if not $entry }}
  {{- $_ := set $entry "name" .plugin }}
  {{- $_ := set .profile "pluginConfig" (append (.profile.pluginConfig | default list) $entry) }}
{{- end }}
{{- $_ := set $entry "args" ($entry.args | default dict) }}
{{- $_ := set . "args" $entry.args }}
{{- end }}

{{/* Changes a profile so that it keeps to a pool, given as (list profile pool). */}}
{{- define "tenure.confine" -}}
{{- $found := dict "profile" (first .) "plugin" "NodeAffinity" }}
{{- include "tenure.findArgs" $found }}
{{- $required := $found.args }}
{{- range list "addedAffinity" "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $_ := set $required . (get $required . | default dict) }}
  {{- $required = get $required . }}
{{- end }}
{{- $inPool := dict "key" "tenure/pool" "operator" "In" "values" (rest .) }}
{{- /* Terms are alternatives, so each needs it. An empty one matches no node, and must stay so. */}}
{{- range $required.nodeSelectorTerms }}
  {{- if or .matchExpressions .matchFields }}
    {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $inPool) }}
  {{- end }}
{{- else }}
  {{- $_ := set $required "nodeSelectorTerms" (list (dict "matchExpressions" (list $inPool))) }}
{{- end }}
{{- end }}

{{/* The user's configuration, with every name that RBAC depends on filled in. */}}
{{- define "tenure.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $_ := set $config "profiles" ($config.profiles | default (list dict)) }}
{{- range $config.profiles }}
  {{- $_ := set . "schedulerName" (.schedulerName | default $.Values.schedulerName) }}
  {{- if and (eq .schedulerName "default-scheduler") (not $.Values.shadow) }}
    {{- fail "default-scheduler places tenure's own pods, so tenure cannot serve that name; choose another schedulerName, or set shadow" }}
  {{- end }}
  {{- if $.Values.pool }}{{ include "tenure.confine" (list . $.Values.pool) }}{{ end }}
  {{- if $.Values.levels }}
    {{- $found := dict "profile" . "plugin" "Coscheduling" }}
    {{- include "tenure.findArgs" $found }}
    {{- if not (hasKey $found.args "levels") }}{{ $_ := set $found.args "levels" $.Values.levels }}{{ end }}
  {{- end }}
{{- end }}
{{- $election := $config.leaderElection | default dict }}
{{- if eq (toString $election.leaderElect) "false" }}
  {{- fail "config.leaderElection.leaderElect must stay true: even a sole replica overlaps with its successor" }}
{{- end }}
{{- /* The order of the profiles must not rename the Lease, or a rollout would have two leaders. */}}
{{- $names := list }}
{{- range $config.profiles }}{{ $names = append $names .schedulerName }}{{ end }}
{{- $lease := ternary .Values.schedulerName (sortAlpha $names | first) (has .Values.schedulerName $names) }}
{{- range .Values.extraSchedulerNames }}
  {{- if eq . "default-scheduler" }}{{ fail "default-scheduler places tenure's own pods; take it out of extraSchedulerNames" }}{{ end }}
  {{- if not (has . $names) }}
    {{- $_ := set $config "profiles" (append $config.profiles (set (deepCopy (first $config.profiles)) "schedulerName" .)) }}
  {{- end }}
{{- end }}
{{- $_ := set $election "resourceName" ($election.resourceName | default $lease) }}
{{- $_ := set $election "resourceNamespace" ($election.resourceNamespace | default .Release.Namespace) }}
{{- if eq $election.resourceName "kube-scheduler" }}
  {{- fail "kube-scheduler is the Lease of the cluster's own scheduler; remove config.leaderElection.resourceName, or choose another schedulerName" }}
{{- end }}
{{- if ($config.clientConnection).kubeconfig }}
  {{- fail "remove config.clientConnection.kubeconfig: the pods use their service account" }}
{{- end }}
{{- $_ := set $config "leaderElection" $election }}
{{- merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml }}
{{- end }}

{{- define "tenure.schedulerName" -}}
{{ (first (include "tenure.config" . | fromYaml).profiles).schedulerName }}
{{- end }}

{{/* The scheduler names to which pods are routed, with commas between. Empty if routing is off. */}}
{{- define "tenure.routes" -}}
{{- if and (.Values.routing).enabled (not .Values.shadow) }}
{{- range $i, $_ := (include "tenure.config" . | fromYaml).profiles }}{{ if $i }},{{ end }}{{ .schedulerName }}{{ end }}
{{- end }}
{{- end }}

{{/* The newest version of MutatingAdmissionPolicy that the cluster serves, if any. */}}
{{- define "tenure.mutationVersion" -}}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
  {{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
    {{- $version = . }}
  {{- end }}
{{- end }}
{{- $version }}
{{- end }}

{{/* Whether to install a CRD, given as (list $ option name). One that another has installed is left to them. */}}
{{- define "tenure.installsCRD" -}}
{{- $root := first . }}
{{- if and (index . 1).enabled (not $root.Values.shadow) }}
  {{- $there := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) }}
  {{- $notes := dig "metadata" "annotations" dict $there }}
  {{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
  {{- if or (not $there) (deepEqual $owner (list $root.Release.Namespace $root.Release.Name)) }}yes{{ end }}
{{- end }}
{{- end }}

{{/* Deleting a CRD would delete every object of its kind. */}}
{{- define "tenure.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
