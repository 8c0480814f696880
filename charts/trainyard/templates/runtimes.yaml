{{- if .Values.runtimes.enabled }}
{{- range $path, $_ := .Files.Glob "base/runtimes/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
