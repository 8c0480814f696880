image:
  tag: ignored
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullPolicy: Always
imagePullSecrets: [{name: registry}]
replicas: 3
extraArgs: [--workers=4]
extraEnv: [{name: GOMEMLIMIT, value: 900MiB}]
resources: {limits: {memory: 1Gi}}
commonLabels: {cost-center: research, team: everyone}
podLabels: {team: platform}
serviceAccount: {annotations: {eks.amazonaws.com/role-arn: some-role}}
topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
podAnnotations: {note: '{{ .Release.Name }}: "text"'}
nodeSelector: {pool: system, kubernetes.io/os: null}
tolerations: [{key: system, operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
priorityClassName: platform
runtimes: {enabled: false}
kueue: {namespace: queues, serviceAccount: queuer}
monitoring:
  serviceMonitor: {labels: {release: metrics}}
  alerts: {labels: {release: metrics}}
  dashboard: {labels: {release: metrics}}
