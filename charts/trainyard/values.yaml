# The controller's image. Every training pod pulls it too, for the agent, and jobs download their data with it.
image:
  repository: trainyard.dev/trainyard
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the controller's pods. A job's pods use those of the job, or of its ServiceAccount.
imagePullSecrets: []

replicas: 2
# Further flags of the controller, such as --node-loss-grace=30s.
extraArgs: []
extraEnv: []
resources:
  requests: {cpu: 100m, memory: 256Mi}

podLabels: {}
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""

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
