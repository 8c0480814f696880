{{- $objects := include "trainyard.read" (list . "base/webhook/*.yaml") | fromJson }}
{{- $configuration := get $objects "ValidatingWebhookConfiguration/trainyard" }}
{{- /* The failure policy is only for the first webhook, of jobs and runtimes. The other must never hold up a job's pods. */}}
{{- $validate := first $configuration.webhooks }}
{{- $failOpen := deepCopy $validate }}
{{- $_ := set $validate "failurePolicy" .Values.webhook.failurePolicy }}

{{- /* A job in an unwatched namespace would never get a status, so a webhook of its own refuses it. */}}
{{- if .Values.watchNamespaces }}
  {{- range $configuration.webhooks }}
    {{- $_ = set . "namespaceSelector" (include "trainyard.namespaceSelector" (list $ "In") | fromJson) }}
  {{- end }}
  {{- $unwatched := set (deepCopy $failOpen) "name" "unwatched.trainyard.dev" }}
  {{- $_ = set $unwatched "namespaceSelector" (include "trainyard.namespaceSelector" (list . "NotIn") | fromJson) }}
  {{- $_ = set (first $unwatched.rules) "operations" (list "CREATE") }}
  {{- $_ = set (first $unwatched.rules) "resources" (list "trainjobs") }}
  {{- $_ = set $configuration "webhooks" (append $configuration.webhooks $unwatched) }}
{{- end }}

{{- /* Helm writes the shipped runtimes before a controller is ready, so for them the webhook fails open all the same. */}}
{{- if and (eq .Values.webhook.failurePolicy "Fail") .Values.runtimes.enabled }}
  {{- $names := list }}
  {{- range include "trainyard.read" (list . "base/runtimes/*.yaml") | fromJson }}
    {{- $names = append $names .metadata.name }}
  {{- end }}
  {{- $isShipped := printf "object.kind == 'ClusterTrainingRuntime' && object.metadata.name in %s" (toJson $names) }}
  {{- $_ = set $validate "matchConditions" (list (dict "name" "not-shipped" "expression" (printf "!(%s)" $isShipped))) }}
  {{- $shipped := set (deepCopy $failOpen) "name" "shipped.trainyard.dev" }}
  {{- $_ = set $shipped "matchConditions" (list (dict "name" "shipped" "expression" $isShipped)) }}
  {{- $_ = set $configuration "webhooks" (append $configuration.webhooks $shipped) }}
{{- end }}

{{- if .Values.certManager.enabled }}
  {{- $_ = set $configuration.metadata "annotations" (dict "cert-manager.io/inject-ca-from" (print .Release.Namespace "/trainyard-webhook")) }}
  {{- $_ = unset $objects "Secret/trainyard-webhook-cert" }}
{{- end }}

{{- include "trainyard.write" (list . $objects) }}
