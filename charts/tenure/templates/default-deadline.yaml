{{- if and (.Values.defaultDeadline).enabled (not .Values.shadow) -}}
{{- $version := include "tenure.mutationVersion" . }}
{{- if not $version }}
  {{- fail "defaultDeadline.enabled needs the MutatingAdmissionPolicy API, which this cluster does not serve; turn it on as docs/sharing.md says, or set activeDeadlineSeconds in the pods" }}
{{- end }}
{{- $name := print (include "tenure.clusterName" .) ".deadline" }}
{{- $label := "tenure/default-deadline" }}
{{- /* None is above 2^31 seconds, which the API server would refuse in a pod. */}}
{{- $sound := "^([1-9][0-9]{0,8}s?|[1-9][0-9]{0,3}[mhd])$" }}
{{- $lacksOne := "object.spec.restartPolicy in ['Never', 'OnFailure'] && !has(object.spec.activeDeadlineSeconds)" -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  # A pod without a deadline is better than no pod.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: {{ $label }}, operator: Exists}
  matchConditions:
    - name: is-batch-without-deadline
      expression: {{ quote $lacksOne }}
  variables:
    - name: given
      expression: namespaceObject.metadata.labels["{{ $label }}"]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.given.matches("{{ $sound }}") ? [] : [JSONPatch{op: "add",
          path: "/spec/activeDeadlineSeconds", value: int(variables.given.find("[0-9]+")) *
          {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[variables.given.find("[a-z]")]}]
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: {{ $label }}, operator: Exists}
  matchConditions:
    # A namespace whose older label is wrong can still be edited and deleted.
    - name: sets-the-label-or-needs-it
      expression: >-
        request.kind.kind == "Pod" ? {{ $lacksOne }} : oldObject == null ||
        oldObject.metadata.?labels[?"{{ $label }}"] != object.metadata.?labels[?"{{ $label }}"]
  variables:
    - name: given
      expression: >-
        request.kind.kind == "Pod" ? namespaceObject.metadata.labels["{{ $label }}"]
        : object.metadata.labels["{{ $label }}"]
  validations:
    - expression: variables.given.matches("{{ $sound }}")
      message: >-
        the namespace's label {{ $label }} gives its pods no deadline; set it to whole seconds
        such as 3600, or to a number with one unit such as 90m, 12h or 7d
{{- range $resource, $action := dict "namespaces" "Deny" "pods" "Warn" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.{{ $resource }}
  labels:
    {{- include "tenure.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [{{ $action }}]
  matchResources:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [{{ $resource }}], operations: ["*"]}
{{- end }}
{{- end }}
