{{- $deployment := include "trainyard.file" (list . "base/manager/deployment.yaml") | fromYaml }}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}

{{- $pod := $deployment.spec.template }}
{{- $_ = merge $pod.metadata.labels .Values.podLabels }}
{{- with .Values.podAnnotations }}{{ $_ = set $pod.metadata "annotations" . }}{{ end }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}{{ $_ = set $pod.spec $field $value }}{{ end }}
{{- end }}

{{- $container := first $pod.spec.containers }}
{{- $image := include "trainyard.image" . }}
{{- range $container.env }}
{{- if eq .name "INITIALIZER_IMAGE" }}{{ $_ = set . "value" $image }}{{ end }}
{{- end }}
{{- $_ = set $container "image" $image }}
{{- $_ = set $container "imagePullPolicy" .Values.image.pullPolicy }}
{{- $_ = set $container "resources" .Values.resources }}
{{- $_ = set $container "args" (concat $container.args .Values.extraArgs) }}
{{- $_ = set $container "env" (concat $container.env .Values.extraEnv) }}
{{ toYaml $deployment }}
