{{- range $name, $file := dict "serviceMonitor" "service-monitor.yaml" "alerts" "alerts.yaml" }}
{{- $values := get $.Values.monitoring $name }}
{{- if $values.enabled }}
{{- $object := include "trainyard.file" (list $ (print "base/monitoring/" $file)) | fromYaml }}
{{- with $values.labels }}{{ $_ := set $object.metadata "labels" . }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor.enabled }}
---
{{ include "trainyard.file" (list . "base/monitoring/scraper.yaml") }}
{{- end }}

{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trainyard-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.dashboard.labels }}
data:
  trainyard.json: {{ .Files.Get "base/monitoring/dashboard.json" | quote }}
{{- end }}
