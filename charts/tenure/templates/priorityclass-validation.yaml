{{- /* It judges as scheduler/objects/priority_class.py does. A test holds the two together. */}}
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
  variables:
    - name: given
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: >-
        oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})
    - name: prefixes
      expression: >-
        ['preemption-toleration.scheduling.x-k8s.io/', 'preemption-toleration.scheduling.sigs.k8s.io/']
    # The keys that are meant for tenure, misspelt or not, before and after the request.
    - name: ours
      expression: >-
        (variables.given.map(key, key) + variables.before.map(key, key)).filter(key, key.matches(
        r'(?i)^preemption-toleration\.scheduling\.(x-|sigs\.)k8s\.io' +
        r'|^(|tenure/|preemption-toleration(\.scheduling)?/' +
        r'|.*(preempt|tolerat|scheduling).*(x-k|sigs.k|k8|8k?s|kubernetes).{0,6}/.?)' +
        r'(tol[a-z]*.?sec|min[a-z]*.?pre[a-z]*.?pri)[a-z]*$'))
    # A class without a policy passes, and so does an older one whose policy is left as it is.
    - name: exempt
      expression: >-
        !variables.ours.exists(key, key in variables.given) ||
        variables.ours.all(key, variables.given[?key] == variables.before[?key])
    - name: unknown
      expression: >-
        variables.ours.filter(key, key in variables.given && !variables.prefixes.exists(prefix,
        key in [prefix + 'minimum-preemptable-priority', prefix + 'toleration-seconds']))
    # The key that tenure reads for each setting: the older one only if it stands alone.
    - name: keys
      expression: >-
        ['minimum-preemptable-priority', 'toleration-seconds'].map(name,
        !(variables.prefixes[0] + name in variables.given) && variables.prefixes[1] + name in variables.given
        ? variables.prefixes[1] + name : variables.prefixes[0] + name)
    # Their values without the space around them. One that is missing or garbled is empty.
    - name: texts
      expression: >-
        variables.keys.map(key, variables.given[?key].orValue('')).map(text,
        text.matches('^[[:space:]]*[!-~]{1,99}[[:space:]]*$') ? text.trim() : '')
    - name: number
      expression: >-
        r'^[+-]?([0-9]+(\.0)?|[1-9][0-9]*(\.[0-9]+)?[eE]\+?[0-9]{1,2})$'
  validations:
    - expression: variables.exempt || size(variables.unknown) == 0
      messageExpression: >-
        'annotation ' + variables.unknown[0] + ' is unknown: remove it, or rename it to ' +
        variables.keys[0] + ' or ' + variables.keys[1]
    - expression: >-
        variables.exempt || variables.texts[0].matches(variables.number) &&
        double(variables.texts[0]) > double(object.value + 1) && double(variables.texts[0]) <= 2147483647.0
      messageExpression: >-
        'set the annotation ' + variables.keys[0] + ' to the lowest priority that may preempt at once, ' +
        'a 32-bit integer above ' + string(object.value + 1) + '; or remove the toleration policy'
    - expression: >-
        variables.exempt || variables.texts[1].matches('[1-9]') &&
        (variables.texts[1].matches(variables.number) || variables.texts[1].matches(r'^([0-9]+(\.[0-9]+)?[dhms])+$'))
      messageExpression: >-
        'set the annotation ' + variables.keys[1] + ' to whole seconds above 0 such as 600, a duration ' +
        'such as 1h30m, or -1 for ever; or remove the toleration policy'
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
