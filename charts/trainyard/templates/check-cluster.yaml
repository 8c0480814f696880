{{- /* Without a cluster, as under `helm template`, lookup finds nothing and nothing is checked. */ -}}
{{- $crd := "CustomResourceDefinition" }}

{{- if and .Values.checks.jobSet (lookup "v1" "Namespace" "" "kube-system") }}
  {{- if not (lookup "apiextensions.k8s.io/v1" $crd "" "jobsets.jobset.x-k8s.io") }}
    {{- fail "this cluster has no JobSet (jobset.x-k8s.io); install JobSet v0.12 or later first: https://jobset.sigs.k8s.io/docs/installation/" }}
  {{- end }}
{{- end }}

{{- /* An older CRD would drop new fields of a job's status, which is all that the controller remembers. */ -}}
{{- if and .Values.checks.crds (lookup "v1" "Namespace" "" "kube-system") }}
  {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    {{- $ours := $.Files.Get $path | fromYaml }}
    {{- with lookup "apiextensions.k8s.io/v1" $crd "" $ours.metadata.name }}
      {{- if ne (toJson (last .spec.versions).schema) (toJson (last $ours.spec.versions).schema) }}
        {{- fail (printf "the cluster's CRD %s is not this chart's, and Helm never upgrades CRDs; first run: helm show crds CHART | kubectl apply --server-side --force-conflicts -f -" .metadata.name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* Such a job would keep its last status, its quota and its finalizer for ever. */ -}}
{{- if and .Values.checks.unwatchedJobs .Values.watchNamespaces (lookup "apiextensions.k8s.io/v1" $crd "" "trainjobs.trainyard.dev") }}
  {{- range (lookup "trainyard.dev/v1alpha1" "TrainJob" "" "").items }}
    {{- if not (has .metadata.namespace $.Values.watchNamespaces) }}
      {{- fail (printf "watchNamespaces leaves out %s, which has the TrainJob %s; add that namespace, delete its jobs first, or set checks.unwatchedJobs=false to abandon them" .metadata.namespace .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
