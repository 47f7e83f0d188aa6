image:
  # Required. No image is published: build one with `make image`, and push it.
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What pods put in spec.schedulerName. It names the profile that `config` leaves unnamed.
schedulerName: tenure
# More names for the first profile, for operators that force their own, such as
# scheduler-plugins-scheduler or volcano. No other scheduler may serve them.
extraSchedulerNames: []
# A KubeSchedulerConfiguration. apiVersion and kind may be left out.
config: {}
# The node labels that describe the network, widest first, such as a block's and then a rack's.
# They are for every profile that has no `levels` of its own. See docs/packing.md.
levels: []
logLevel: info
# Only watch: one replica that may not write, and nothing that changes how the cluster behaves.
# schedulerName may then be default-scheduler. See docs/sharing.md.
shadow: false

# Keeps every profile to the nodes labelled tenure/pool=NAME. Taint them
# tenure/pool=NAME:NoSchedule to keep other schedulers out. See docs/sharing.md.
pool: ""
# Sends the pods of namespaces labelled tenure/scheduler=SCHEDULER_NAME to tenure, with the pool's
# toleration and node selector. It needs the MutatingAdmissionPolicy API.
routing:
  enabled: false
# Gives the batch pods of namespaces labelled, say, tenure/default-deadline=12h that
# activeDeadlineSeconds, unless they have their own. It needs the same API.
defaultDeadline:
  enabled: false

# One leads, and the others stand by.
replicaCount: 2
# docs/performance.md says how memory grows. There is no CPU limit: tenure uses one core at most.
resources:
  requests:
    cpu: 250m
    memory: 384Mi
  limits:
    memory: 1Gi
# Empty makes a class for this release, with the highest value that is open to users.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
# For plugins from other packages. See docs/plugins.md.
env: []
volumes: []
volumeMounts: []

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Closes all ports but that of the metrics, and opens that one to `from`. Empty is everyone.
networkPolicy:
  enabled: false
  from: []

# The APIs of gangs and of teams' quotas, unless the cluster has them. They stay after an uninstall.
podGroupCRD:
  enabled: true
elasticQuotaCRD:
  enabled: true

# Refuses a PriorityClass whose toleration policy cannot be read, or protects against nobody.
priorityClassValidation:
  enabled: true

# Three classes to start from, named after the scheduler: -batch, -normal and -urgent.
examplePriorityClasses:
  enabled: false
