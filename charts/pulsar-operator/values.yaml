image:
  repository: pulsar-operator
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

pulsar:
  # A PulsarCluster without spec.image runs <repository>:<spec.version>.
  repository: apachepulsar/pulsar

# The namespaces to serve; they must exist. Empty means all but the operator's own.
watchNamespaces: []

# Empty means that the operator detects it.
dnsDomain: ""

crds:
  # Switch it off for every release but one, where several share a Kubernetes.
  install: true

# Where the Prometheus operator is installed: a PodMonitor for the operator, alert rules and a Grafana dashboard.
monitoring:
  enabled: true
  # For the PodMonitor and the PrometheusRule, if your Prometheus selects by any.
  labels: {}
  dashboardLabels: {grafana_dashboard: "1"}

# One leads; others stand by.
replicas: 1
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
