{{- if include "tenure.routes" . -}}
{{- $version := include "tenure.mutationVersion" . }}
{{- if not $version }}
  {{- fail "routing.enabled needs the MutatingAdmissionPolicy API, which this cluster does not serve; turn it on as docs/sharing.md says, or leave routing off and set schedulerName in the pods" }}
{{- end }}
{{- $names := include "tenure.routes" . | splitList "," | toJson -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  # A pod that goes to the default scheduler is better than no pod.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: tenure/scheduler, operator: In, values: {{ $names }}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    # tenure cannot place its own pods.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [tenure]}
  matchConditions:
    # An unset name has its default by now.
    - name: names-no-other-scheduler
      expression: object.spec.schedulerName in ["default-scheduler"] + {{ $names }}
    - name: has-no-node
      expression: object.spec.?nodeName.orValue("") == ""
    - name: is-no-daemon
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet")
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.schedulerName != "default-scheduler" ? [] : [JSONPatch{op: "add",
          path: "/spec/schedulerName", value: namespaceObject.metadata.labels["tenure/scheduler"]}]
    {{- with .Values.pool }}
    {{- $toleration := dict "key" "tenure/pool" "operator" "Equal" "value" . "effect" "NoSchedule" | toJson }}
    # The list is atomic, so an ApplyConfiguration could not add to it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !has(object.spec.tolerations)
          ? [JSONPatch{op: "add", path: "/spec/tolerations", value: [{{ $toleration }}]}]
          : object.spec.tolerations.exists(each, each.?key.orValue("") in ["", "tenure/pool"] &&
          each.?effect.orValue("") in ["", "NoSchedule"] &&
          (each.?operator.orValue("") == "Exists" || each.?value.orValue("") == {{ quote . }}))
          ? [] : [JSONPatch{op: "add", path: "/spec/tolerations/-", value: {{ $toleration }}}]
    # Autoscalers read only the pod, and would otherwise add nodes outside the pool for it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !has(object.spec.nodeSelector)
          ? [JSONPatch{op: "add", path: "/spec/nodeSelector", value: {"tenure/pool": {{ quote . }}}}]
          : "tenure/pool" in object.spec.nodeSelector
          ? [] : [JSONPatch{op: "add", path: "/spec/nodeSelector/tenure~1pool", value: {{ quote . }}}]
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  policyName: {{ include "tenure.clusterName" . }}
{{- end }}
