{{- $config := include "tenure.config" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
rules:
  - {verbs: [list, watch], apiGroups: [""], resources: [nodes, pods, namespaces]}
  # Their selectors say which pods to spread by default.
  - {verbs: [list, watch], apiGroups: [""], resources: [services, replicationcontrollers]}
  - {verbs: [list, watch], apiGroups: [apps], resources: [replicasets, statefulsets]}
  # Their failure policies say whether evicted pods are made again.
  - {verbs: [list, watch], apiGroups: [batch], resources: [jobs]}
  - {verbs: [list, watch], apiGroups: [policy], resources: [poddisruptionbudgets]}
  - {verbs: [list, watch], apiGroups: [scheduling.k8s.io], resources: [priorityclasses]}
  # Granted whether or not the CRDs are there, so that they can be installed at any time.
  - {verbs: [list, watch], apiGroups: [scheduling.x-k8s.io], resources: [podgroups, elasticquotas]}
  - {verbs: [list, watch], apiGroups: [scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups]}
  - {verbs: [list, watch], apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims]}
  - verbs: [list, watch]
    apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  - verbs: [list, watch]
    apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules]
{{- if .Values.shadow }}
---
# A shadow claims no scheduler name, so that it can run beside the release that serves it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tenure.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tenure.fullname" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- else }}
  - verbs: [patch]
    apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups, podgroups/status, elasticquotas, elasticquotas/status]
  - {verbs: [patch], apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status]}
  - {verbs: [patch], apiGroups: [scheduling.k8s.io], resources: [podgroups/status]}
  - {verbs: [patch], apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims]}
  - {verbs: [patch], apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status]}
  # For an extended resource that a DeviceClass backs.
  - {verbs: [create], apiGroups: [resource.k8s.io], resources: [resourceclaims]}
  # To write a claim whose opaque parameters a patch would reformat.
  - {verbs: [get, update], apiGroups: [resource.k8s.io], resources: [resourceclaims]}
  - {verbs: [update], apiGroups: [resource.k8s.io], resources: [resourceclaims/status]}
  # No request goes there. From Kubernetes 1.36, writing a claim's allocation is checked against it.
  - {verbs: [patch, update], apiGroups: [resource.k8s.io], resources: [resourceclaims/binding]}
  - {verbs: [create], apiGroups: [""], resources: [pods/binding, pods/eviction]}
  - {verbs: [patch], apiGroups: [""], resources: [pods/status]}
  - {verbs: [delete], apiGroups: [""], resources: [pods]}
  - {verbs: [create, patch], apiGroups: [events.k8s.io], resources: [events]}
{{- range $config.profiles }}
---
# Named after the scheduler, so that a second release that serves the same name fails to install.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure:scheduler-name:{{ .schedulerName }}
  labels:
    {{- include "tenure.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tenure.clusterName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tenure.fullname" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- $lease := $config.leaderElection }}
---
# Named after the Lease, for two releases that shared one would take turns.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure:lease:{{ $lease.resourceName }}
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create to one name.
  - {verbs: [create], apiGroups: [coordination.k8s.io], resources: [leases]}
  - verbs: [get, update]
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease.resourceName | quote }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure:lease:{{ $lease.resourceName }}
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenure:lease:{{ $lease.resourceName }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tenure.fullname" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
