{{/* Trainyard's own image. */}}
{{- define "trainyard.image" -}}
{{- include "trainyard.mirrored" (list . .Values.image.repository) -}}
{{- if .Values.image.digest }}@{{ .Values.image.digest }}{{ else }}:{{ include "trainyard.tag" . }}{{ end -}}
{{- end -}}

{{/*
--set makes an integer of 123. A values file makes a float of any number, and its digits are lost before the chart
sees it: 1.10 is 1.1, and 2.0 is 2. So a float passes only if it is whole, exact, and too large to be a major version.
An upgrade that reuses the values of --set gets floats too, so the tag that is installed also passes.
*/}}
{{- define "trainyard.tag" -}}
{{- $tag := .Values.image.tag -}}
{{- if kindIs "float64" $tag -}}
  {{- $isInstalled := false -}}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace "trainyard-controller" -}}
    {{- $isInstalled = hasSuffix (printf ":%d" (int64 $tag)) (first .spec.template.spec.containers).image -}}
  {{- end -}}
  {{- if or (ne $tag (floor $tag)) (ge $tag 1e15) (and (lt $tag 10.0) (not $isInstalled)) -}}
    {{- fail (printf "image.tag was read as the number %v, which may not be what you wrote; put it in quotes, or use --set-string" $tag) -}}
  {{- end -}}
  {{- int64 $tag -}}
{{- else if kindIs "int64" $tag -}}
  {{- $tag -}}
{{- else -}}
  {{- $tag | default .Chart.AppVersion -}}
{{- end -}}
{{- end -}}

{{/* An image, with global.imageRegistry in place of its own registry. Takes (list $ IMAGE). */}}
{{- define "trainyard.mirrored" -}}
{{- $mirror := ((first .).Values.global).imageRegistry | default "" | trimSuffix "/" -}}
{{- $image := last . -}}
{{- if or (not $mirror) (hasPrefix (print $mirror "/") $image) -}}
  {{- $image -}}
{{- else if not (contains "/" $image) -}}
  {{- $mirror }}/library/{{ $image -}}
{{- else -}}
  {{- /* The first part of a name is a registry only if it looks like a host. */ -}}
  {{- $mirror }}/{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "" -}}
{{- end -}}
{{- end -}}

{{/* Adds pull secrets to a pod's spec. Takes (list SPEC SECRETS): one name, or a list of names or of {name: NAME}. */}}
{{- define "trainyard.addPullSecrets" -}}
{{- $spec := first . -}}
{{- $secrets := last . | default list -}}
{{- range kindIs "string" $secrets | ternary (list $secrets) $secrets -}}
  {{- $reference := kindIs "string" . | ternary (dict "name" .) . -}}
  {{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) $reference | uniq) -}}
{{- end -}}
{{- end -}}
