{{/*
Each template reads objects of manifests/base, changes them as the values say, and writes them.

trainyard.read takes (list $ GLOB). It returns the objects in those files as JSON, by KIND/NAME, moved to the release's namespace.
*/}}
{{- define "trainyard.read" -}}
{{- $root := first . -}}
{{- if not $root.Values.webhook -}}
  {{- fail "the chart's default values are missing; upgrade with --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
{{- $objects := dict -}}
{{- range $path, $_ := $root.Files.Glob (last .) -}}
  {{- $text := $root.Files.Get $path | replace "namespace: trainyard-system" (printf "namespace: %q" $root.Release.Namespace) -}}
  {{- range splitList "\n---\n" $text -}}
    {{- $object := fromYaml . -}}
    {{- $_ := set $objects (print $object.kind "/" $object.metadata.name) $object -}}
  {{- end -}}
{{- end -}}
{{- toJson $objects -}}
{{- end -}}

{{/* Takes (list $ OBJECTS), a list or a map, and writes each as a document with the release's labels. */}}
{{- define "trainyard.write" -}}
{{- $labels := include "trainyard.labels" (first .) | fromJson -}}
{{- range last . }}
{{- $_ := set .metadata "labels" (mergeOverwrite (deepCopy $labels) (.metadata.labels | default dict)) }}
---
{{ toYaml . }}
{{- end }}
{{ end -}}

{{/* Helm's standard labels and commonLabels, as JSON. No selector uses any but the name, since selectors can't change. */}}
{{- define "trainyard.labels" -}}
{{- $standard := dict
  "app.kubernetes.io/name" "trainyard"
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" (include "trainyard.labelValue" .Chart.AppVersion)
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (include "trainyard.labelValue" (print .Chart.Name "-" .Chart.Version))
-}}
{{- mergeOverwrite $standard (.Values.commonLabels | default dict) | toJson -}}
{{- end -}}

{{- define "trainyard.labelValue" -}}
{{- . | replace "+" "_" | trunc 63 | trimAll "-_." -}}
{{- end -}}

{{/* The label selector of the watched namespaces, as JSON. Takes (list $ OPERATOR), which is In or NotIn. */}}
{{- define "trainyard.namespaceSelector" -}}
{{- $requirement := dict "key" "kubernetes.io/metadata.name" "operator" (last .) "values" (first .).Values.watchNamespaces -}}
{{- dict "matchExpressions" (list $requirement) | toJson -}}
{{- end -}}
