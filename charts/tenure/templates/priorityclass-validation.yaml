{{- if and .Values.priorityClassValidation.enabled (not .Values.shadow) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.k8s.io]
        apiVersions: [v1]
        resources: [priorityclasses]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A faulty class from before the policy can still be labelled, or lose a finalizer.
    - name: has-new-annotations
      expression: >-
        has(object.metadata.annotations) && (oldObject == null ||
        oldObject.metadata.?annotations.orValue({}) != object.metadata.annotations)
  variables:
    - name: given
      expression: object.metadata.annotations
    - name: prefixes
      expression: >-
        ['preemption-toleration.scheduling.x-k8s.io/', 'preemption-toleration.scheduling.sigs.k8s.io/']
    # The digits of each setting's greatest and least value. int() would fail on an overflow.
    - name: limits
      expression: >-
        {'minimum-preemptable-priority': ['2147483647', '2147483648'],
        'toleration-seconds': ['9223372036854775807', '9223372036854775808']}
    # Keys with a right prefix or a right name, but not both.
    - name: misspelt
      expression: >-
        variables.given.filter(key,
        variables.prefixes.exists(prefix, key.startsWith(prefix)) != (key.find('[^/]*$') in variables.limits))
    # Keys that tenure reads: for each setting, the one with the first prefix that is there.
    - name: read
      expression: >-
        variables.limits.map(name, variables.prefixes.map(prefix, prefix + name in variables.given, prefix + name))
        .map(keys, size(keys) > 0, keys[0])
    - name: unparsable
      expression: >-
        variables.read.filter(key, ![variables.given[key]].all(text,
        size(text) < 100 && text.matches('^[+-]?[0-9]+$') &&
        [text.find('[1-9][0-9]*')].all(digits,
        [variables.limits[key.find('[^/]*$')][text.startsWith('-') ? 1 : 0]].all(limit,
        size(digits) < size(limit) || size(digits) == size(limit) && digits <= limit))))
  validations:
    - expression: size(variables.misspelt) == 0
      messageExpression: >-
        'annotation ' + variables.misspelt[0] + ' is unknown; use ' + variables.prefixes[0] +
        'minimum-preemptable-priority or ' + variables.prefixes[0] + 'toleration-seconds'
    - expression: size(variables.unparsable) == 0
      messageExpression: >-
        'annotation ' + variables.unparsable[0] + ' must be a decimal ' +
        (variables.unparsable[0].endsWith('seconds') ? '64' : '32') + '-bit integer'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "tenure.clusterName" . }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
spec:
  policyName: {{ include "tenure.clusterName" . }}
  validationActions: [Deny]
{{- end }}
