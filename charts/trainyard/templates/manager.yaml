{{- $objects := include "trainyard.read" (list . "base/manager/*.yaml") | fromJson }}
{{- $deployment := get $objects "Deployment/trainyard-controller" }}
{{- $pod := $deployment.spec.template }}
{{- $container := first $pod.spec.containers }}
{{- $args := $container.args }}

{{- /* The pods, and where they go. */}}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}
{{- $_ = set $pod.metadata "labels" (mergeOverwrite (include "trainyard.labels" . | fromJson) (.Values.podLabels | default dict)) }}
{{- with .Values.podAnnotations }}{{ $_ = set $pod.metadata "annotations" . }}{{ end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
  {{- $_ = unset $pod.spec $field }}
  {{- with get $.Values $field }}{{ $_ = set $pod.spec $field (deepCopy .) }}{{ end }}
{{- end }}
{{- /* A constraint with no selector would count no pods. */}}
{{- range $pod.spec.topologySpreadConstraints }}
  {{- if not (hasKey . "labelSelector") }}{{ $_ = set . "labelSelector" $deployment.spec.selector }}{{ end }}
{{- end }}

{{- /* The image. */}}
{{- $image := include "trainyard.image" . }}
{{- $_ = set $container "image" $image }}
{{- $_ = set $container "imagePullPolicy" .Values.image.pullPolicy }}
{{- range $container.env }}
  {{- if eq .name "INITIALIZER_IMAGE" }}{{ $_ = set . "value" $image }}{{ end }}
{{- end }}
{{- include "trainyard.addPullSecrets" (list $pod.spec (.Values.global).imagePullSecrets) }}
{{- include "trainyard.addPullSecrets" (list $pod.spec .Values.imagePullSecrets) }}

{{- /* Each port has the name of its value. The probes and the other Services go by that name. */}}
{{- $flags := dict "webhook" "--webhook-bind-address" "agents" "--agent-bind-address" "metrics" "--metrics-bind-address" "health" "--health-probe-bind-address" }}
{{- range $container.ports }}
  {{- $port := int (get $.Values .name).port }}
  {{- if ne $port (int .containerPort) }}
    {{- $args = without $args (printf "%s=:%d" (get $flags .name) (int .containerPort)) }}
    {{- $args = append $args (printf "%s=:%d" (get $flags .name) $port) }}
    {{- $_ = set . "containerPort" $port }}
  {{- end }}
{{- end }}
{{- /* A headless Service can't map one port to another, so agents are told the pods' own. */}}
{{- $agentPort := first (get $objects "Service/trainyard-agents").spec.ports }}
{{- if ne (int .Values.agents.port) (int $agentPort.port) }}
  {{- $_ = set $agentPort "port" .Values.agents.port }}
  {{- $args = append $args (printf "--agent-address=trainyard-agents.%s.svc:%d" .Release.Namespace (int .Values.agents.port)) }}
{{- end }}

{{- if .Values.hostNetwork }}
  {{- $_ = set $pod.spec "hostNetwork" true }}
  {{- $_ = set $pod.spec "dnsPolicy" "ClusterFirstWithHostNet" }}
  {{- /* The ports are now the node's, so a new pod may fit only where an old one has left. */}}
  {{- $_ = set $deployment.spec.strategy "rollingUpdate" (dict "maxUnavailable" 1 "maxSurge" 0) }}
{{- end }}

{{- with .Values.watchNamespaces }}
  {{- $args = append $args (print "--watch-namespaces=" (join "," .)) }}
{{- end }}

{{- if .Values.certManager.enabled }}
  {{- $folder := "/etc/trainyard/webhook-tls" }}
  {{- $args = append $args (print "--webhook-cert-dir=" $folder) }}
  {{- $_ = set $container "volumeMounts" (append $container.volumeMounts (dict "name" "webhook-tls" "mountPath" $folder "readOnly" true)) }}
  {{- $_ = set $pod.spec "volumes" (append $pod.spec.volumes (dict "name" "webhook-tls" "secret" (dict "secretName" "trainyard-webhook-tls"))) }}
{{- end }}

{{- $_ = set $container "resources" .Values.resources }}
{{- $_ = set $container "args" (concat $args (.Values.extraArgs | default list)) }}
{{- $_ = set $container "env" (concat $container.env (.Values.extraEnv | default list)) }}
{{- include "trainyard.write" (list . $objects) }}
