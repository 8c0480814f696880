{{- if .Values.runtimes.enabled }}
  {{- $runtimes := include "trainyard.read" (list . "base/runtimes/*.yaml") | fromJson }}
  {{- range $runtimes }}
    {{- range .spec.template.spec.replicatedJobs }}
      {{- $pod := .template.spec.template.spec }}
      {{- include "trainyard.addPullSecrets" (list $pod ($.Values.global).imagePullSecrets) }}
      {{- range concat ($pod.initContainers | default list) $pod.containers }}
        {{- if .image }}{{ $_ := set . "image" (include "trainyard.mirrored" (list $ .image)) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- include "trainyard.write" (list . $runtimes) }}
{{- end }}
