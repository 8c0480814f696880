{{- /* Refuses values that would have no effect, or not the one that was meant, and that values.schema.json can't explain. */ -}}

{{- /* Helm doesn't render a chart that a parent's condition has turned off. */}}
{{- if and (hasKey .Values "enabled") (not .Values.enabled) }}
  {{- fail "enabled is false, but nothing acts on it; give the dependency `condition: trainyard.enabled` in a parent's Chart.yaml, or remove the value" }}
{{- end }}

{{- /* A parent's other globals are for its other charts. */}}
{{- if .Chart.IsRoot }}
  {{- range $name, $_ := omit (.Values.global | default dict) "imageRegistry" "imagePullSecrets" }}
    {{- fail (printf "global.%s has no effect; this chart reads only global.imageRegistry and global.imagePullSecrets" $name) }}
  {{- end }}
{{- end }}

{{- range $value := list "commonLabels" "podLabels" }}
  {{- if ne (dig "app.kubernetes.io/name" "trainyard" (get $.Values $value | default dict)) "trainyard" }}
    {{- fail (printf "%s can't change app.kubernetes.io/name, by which the controller's pods are selected; remove that label" $value) }}
  {{- end }}
{{- end }}
{{- if ne (dig "app.kubernetes.io/managed-by" .Release.Service (.Values.commonLabels | default dict)) .Release.Service }}
  {{- fail "commonLabels can't change app.kubernetes.io/managed-by, which Helm overwrites; remove that label" }}
{{- end }}

{{- $taken := dict }}
{{- range $name := list "webhook" "agents" "metrics" "health" }}
  {{- $port := (get $.Values $name).port | int | toString }}
  {{- with get $taken $port }}{{ fail (printf "%s.port and %s.port are both %s; give each a port of its own" . $name $port) }}{{ end }}
  {{- $_ := set $taken $port $name }}
{{- end }}

{{- if and .Values.hostNetwork .Values.networkPolicy.enabled }}
  {{- fail "networkPolicy.enabled can't protect pods on the host's network; turn it or hostNetwork off, and guard the ports with the nodes' firewall" }}
{{- end }}

{{- if and .Values.certManager.issuerRef (not .Values.certManager.enabled) }}
  {{- fail "certManager.issuerRef has no effect; set certManager.enabled, or remove it" }}
{{- end }}
{{- range $name, $value := omit .Values.networkPolicy "enabled" }}
  {{- if and $value (not $.Values.networkPolicy.enabled) }}
    {{- fail (printf "networkPolicy.%s has no effect; set networkPolicy.enabled, or remove it" $name) }}
  {{- end }}
{{- end }}

{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
  {{- fail "image.repository ends in a tag or a digest; move that to image.tag or image.digest" }}
{{- end }}

{{- range .Values.extraArgs }}
  {{- if regexMatch "^--?webhook-bind-address" . }}
    {{- fail "extraArgs moves the webhook away from its Service; set webhook.port instead" }}
  {{- else if and (regexMatch "^--?enable-webhook=(?i:f|false|0)$" .) (eq $.Values.webhook.failurePolicy "Fail") }}
    {{- fail "extraArgs turns the webhook off, so webhook.failurePolicy: Fail would refuse every job; remove one of them" }}
  {{- end }}
{{- end }}
