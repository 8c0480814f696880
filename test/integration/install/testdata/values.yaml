image:
  tag: ignored
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullPolicy: Always
imagePullSecrets: [{name: registry}]
replicas: 3
extraArgs: [--workers=4]
extraEnv: [{name: GOMEMLIMIT, value: 900MiB}]
resources: {limits: {memory: 1Gi}}
# The label that the selectors need can't be overridden.
podLabels: {team: platform, app.kubernetes.io/name: other}
podAnnotations: {note: '{{ .Release.Name }}: "text"'}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
priorityClassName: platform
runtimes: {enabled: false}
kueue: {namespace: queues, serviceAccount: queuer}
monitoring:
  serviceMonitor: {labels: {release: metrics}}
  alerts: {labels: {release: metrics}}
  dashboard: {labels: {release: metrics}}
