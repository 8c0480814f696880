{{- range $name, $file := dict "serviceMonitor" "service-monitor.yaml" "alerts" "alerts.yaml" }}
  {{- $values := get $.Values.monitoring $name }}
  {{- if $values.enabled }}
    {{- $objects := include "trainyard.read" (list $ (print "base/monitoring/" $file)) | fromJson }}
    {{- range $objects }}{{ $_ := set .metadata "labels" $values.labels }}{{ end }}
    {{- include "trainyard.write" (list $ $objects) }}
  {{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor.enabled }}
  {{- include "trainyard.write" (list . (include "trainyard.read" (list . "base/monitoring/scraper.yaml") | fromJson)) }}
{{- end }}

{{- if .Values.monitoring.dashboard.enabled }}
  {{- $metadata := dict "name" "trainyard-dashboard" "namespace" .Release.Namespace "labels" .Values.monitoring.dashboard.labels }}
  {{- $data := dict "trainyard.json" (.Files.Get "base/monitoring/dashboard.json") }}
  {{- include "trainyard.write" (list . (list (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data))) }}
{{- end }}
