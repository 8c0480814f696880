{{- /* The files that no value changes. */ -}}
{{- $files := .Files.Glob "base/{rbac,webhook,manager}/*.yaml" }}
{{- range $path, $_ := $files }}
{{- if not (has $path (list "base/manager/deployment.yaml" "base/rbac/kueue.yaml")) }}
---
{{ include "trainyard.file" (list $ $path) }}
{{- end }}
{{- end }}
