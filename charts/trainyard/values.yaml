global:
  # A mirror, such as mirror.example.com/hub. It replaces the registry of Trainyard's image, and of every image in the shipped runtimes.
  imageRegistry: ""
  # For the controller's pods and the shipped runtimes' pods, so each namespace with jobs needs these Secrets too.
  imagePullSecrets: []

# The controller's image. Every training pod pulls it too, for the agent, and jobs download their data with it.
image:
  repository: trainyard.dev/trainyard
  # Defaults to the chart's appVersion. Quote a tag such as "1.10".
  tag: ""
  # Such as sha256:0123...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the controller's pods alone. A job's pods use those of the job, or of its ServiceAccount.
imagePullSecrets: []

# Run only the jobs of these namespaces, and have rights only there. They must exist. Empty means all namespaces.
watchNamespaces: []

replicas: 2
# Further flags of the controller, such as --node-loss-grace=30s.
extraArgs: []
extraEnv: []
resources:
  requests: {cpu: 100m, memory: 256Mi}

# For every object of the release, and the controller's pods.
commonLabels: {}
serviceAccount:
  annotations: {}
podLabels: {}
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# A constraint with no labelSelector gets that of the controller's pods.
topologySpreadConstraints:
- {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}
priorityClassName: ""

# For a cluster whose API server can't reach pods. The four ports below are then the node's.
hostNetwork: false
webhook:
  port: 9443
  # While no replica answers, Ignore accepts jobs and runtimes unchecked, and Fail refuses them.
  failurePolicy: Ignore
agents:
  port: 9444
metrics:
  port: 8443
health:
  port: 8081

certManager:
  # Have cert-manager issue the webhook's certificate. Otherwise the controller makes its own.
  enabled: false
  # An issuer of yours, such as {kind: ClusterIssuer, name: platform}, in place of the chart's own.
  issuerRef: {}

networkPolicy:
  # Let only the webhook's, the metrics' and the agents' traffic reach the controller's pods.
  enabled: false
  # Lists of peers, as in a NetworkPolicy. Empty means anyone.
  webhookFrom: []
  metricsFrom: []
  # Peers beside the jobs' pods. Jobs on the host's network need an ipBlock of the nodes here.
  agentsAlsoFrom: []
  # Egress rules, which must allow the API server. Empty leaves egress open.
  egress: []

runtimes:
  # Install the shipped ClusterTrainingRuntimes.
  enabled: true

kueue:
  # Who Kueue runs as. It is allowed to read TrainJobs, and to write their status for MultiKueue.
  namespace: kueue-system
  serviceAccount: kueue-controller-manager

# Each is installed with these labels, by which Prometheus or Grafana selects it.
monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

checks:
  # Refuse a cluster that has no JobSet.
  jobSet: true
  # Refuse a cluster whose Trainyard CRDs are not this chart's. Helm never upgrades CRDs.
  crds: true
  # Refuse watchNamespaces that leave out a namespace with jobs.
  unwatchedJobs: true
