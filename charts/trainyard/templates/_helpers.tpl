{{/* The text of a file of manifests/base, moved to the release's namespace. Takes (list $ PATH). */}}
{{- define "trainyard.file" -}}
{{- $root := first . -}}
{{- $root.Files.Get (last .) | replace "namespace: trainyard-system" (printf "namespace: %q" $root.Release.Namespace) -}}
{{- end -}}

{{- define "trainyard.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}
