# Rendered from charts/tenure by `make deploy`. Change the chart, not this file.
---
# Source: tenure/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenure.tenure.tenure
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: For the pods of the tenure scheduler itself.

---
# Source: tenure/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tenure
      app.kubernetes.io/instance: "tenure"

---
# Source: tenure/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
---
# Source: tenure/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      resourceName: tenure
      resourceNamespace: tenure
    profiles:
    - schedulerName: tenure

---
# Source: tenure/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure.tenure.tenure
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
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
---
# Source: tenure/templates/user-roles.yaml
# Whoever may write a quota can raise it, so the roles view, edit and admin only read those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure.tenure.tenure:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {verbs: [get, list, watch], apiGroups: [scheduling.x-k8s.io], resources: [podgroups, elasticquotas]}
---
# Source: tenure/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure.tenure.tenure:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
rules:
  - verbs: [create, update, patch, delete, deletecollection]
    apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]

---
# Source: tenure/templates/rbac.yaml
# Named after the scheduler, so that a second release that serves the same name fails to install.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure:scheduler-name:tenure
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenure.tenure.tenure
subjects:
  - kind: ServiceAccount
    name: tenure
    namespace: "tenure"
---
# Source: tenure/templates/rbac.yaml
# Named after the Lease, for two releases that shared one would take turns.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure:lease:tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit a create to one name.
  - {verbs: [create], apiGroups: [coordination.k8s.io], resources: [leases]}
  - verbs: [get, update]
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["tenure"]
---
# Source: tenure/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure:lease:tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenure:lease:tenure
subjects:
  - kind: ServiceAccount
    name: tenure
    namespace: "tenure"

---
# Source: tenure/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "10251"
    prometheus.io/path: /metrics
spec:
  # Each replica has metrics of its own, so there is no load to balance.
  clusterIP: None
  ports:
    - {name: metrics, port: 10251, targetPort: metrics}
  selector:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"

---
# Source: tenure/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenure
  namespace: "tenure"
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    # A pod with a bad configuration never gets ready, and so replaces none that works.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tenure
      app.kubernetes.io/instance: "tenure"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: tenure
        app.kubernetes.io/name: tenure
        app.kubernetes.io/version: 0.1.0
      annotations:
        # tenure reads its configuration once, so a change must roll the pods.
        checksum/config: "62e0d03c805fd5aec564f0aca70097a94bb8d760def853d0679e40a0788bbc5e"
    spec:
      schedulerName: default-scheduler
      serviceAccountName: tenure
      priorityClassName: "tenure.tenure.tenure"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tenure
          image: "tenure:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/tenure/config.yaml
            - --listen=:10251
            - --log-level=info
          ports:
            - {name: metrics, containerPort: 10251}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # /healthz does not wait for the first sync, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 384Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/tenure, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: tenure
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tenure
              app.kubernetes.io/instance: "tenure"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tenure
              app.kubernetes.io/instance: "tenure"

---
# Source: tenure/templates/priorityclass-validation.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure.tenure.tenure
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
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
# Source: tenure/templates/priorityclass-validation.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure.tenure.tenure
  labels:
    app.kubernetes.io/name: tenure
    app.kubernetes.io/instance: "tenure"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: tenure.tenure.tenure
  validationActions: [Deny]
