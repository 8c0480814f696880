{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: trainyard-controller
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "trainyard.labels" . }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: trainyard
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- /* The probes need no rule: a pod's own node always reaches it. */}}
  ingress:
  - ports: [{port: {{ int .Values.webhook.port }}}]
    {{- with $policy.webhookFrom }}
    from: {{ toJson . }}
    {{- end }}
  - ports: [{port: {{ int .Values.metrics.port }}}]
    {{- with $policy.metricsFrom }}
    from: {{ toJson . }}
    {{- end }}
  - ports: [{port: {{ int .Values.agents.port }}}]
    from:
    - namespaceSelector: {{ if .Values.watchNamespaces }}{{ include "trainyard.namespaceSelector" (list . "In") }}{{ else }}{}{{ end }}
      podSelector:
        matchExpressions: [{key: trainyard.dev/trainjob-name, operator: Exists}]
    {{- range $policy.agentsAlsoFrom }}
    - {{ toJson . }}
    {{- end }}
  {{- with $policy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
