{{- $objects := include "trainyard.read" (list . "base/rbac/*.yaml") | fromJson }}
{{- $clusterRole := get $objects "ClusterRole/trainyard-controller" }}

{{- with .Values.serviceAccount.annotations }}
  {{- $_ := set (get $objects "ServiceAccount/trainyard-controller").metadata "annotations" . }}
{{- end }}

{{- $kueue := first (get $objects "ClusterRoleBinding/trainyard-kueue").subjects }}
{{- $_ := set $kueue "namespace" .Values.kueue.namespace }}
{{- $_ = set $kueue "name" .Values.kueue.serviceAccount }}

{{- /* With cert-manager, the controller neither keeps the webhook's certificate nor publishes its authority. */}}
{{- if .Values.certManager.enabled }}
  {{- range $role := list $clusterRole (get $objects "Role/trainyard-controller") }}
    {{- range $role.rules }}
      {{- if or (has "validatingwebhookconfigurations" .resources) (has "trainyard-webhook-cert" .resourceNames) }}
        {{- $_ = set $role "rules" (without $role.rules .) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* With watched namespaces, the ClusterRole keeps only the resources that have no namespace. The others move to Roles. */}}
{{- if .Values.watchNamespaces }}
  {{- $clusterScoped := list
    "namespaces" "nodes" "persistentvolumes" "storageclasses" "priorityclasses" "runtimeclasses"
    "customresourcedefinitions" "validatingwebhookconfigurations" "tokenreviews" "subjectaccessreviews"
    "clustertrainingruntimes" "clusterqueues" "cohorts" "resourceflavors" "workloadpriorityclasses" "admissionchecks"
  }}
  {{- $clusterRules := list }}
  {{- $nodeLeaseRules := list }}
  {{- $jobRules := list }}
  {{- range $whole := $clusterRole.rules }}
    {{- range $resource := $whole.resources }}
      {{- $rule := set (deepCopy $whole) "resources" (list $resource) }}
      {{- if has (splitList "/" $resource | first) $clusterScoped }}
        {{- $clusterRules = append $clusterRules $rule }}
      {{- else if eq $resource "leases" }}
        {{- $nodeLeaseRules = append $nodeLeaseRules $rule }}
      {{- else }}
        {{- $jobRules = append $jobRules $rule }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ = set $clusterRole "rules" $clusterRules }}
  {{- include "trainyard.role" (list . "kube-node-lease" "trainyard-node-leases" $nodeLeaseRules) }}
  {{- range .Values.watchNamespaces }}
    {{- include "trainyard.role" (list $ . "trainyard-jobs" $jobRules) }}
  {{- end }}
{{- end }}

{{- include "trainyard.write" (list . $objects) }}

{{- /* Writes a Role, and binds the controller to it. Takes (list $ NAMESPACE NAME RULES). */}}
{{- define "trainyard.role" }}
  {{- $root := index . 0 }}
  {{- $metadata := dict "namespace" (index . 1) "name" (index . 2) }}
  {{- $role := dict "apiVersion" "rbac.authorization.k8s.io/v1" "kind" "Role" "metadata" $metadata "rules" (index . 3) }}
  {{- $binding := dict "apiVersion" $role.apiVersion "kind" "RoleBinding" "metadata" $metadata
    "roleRef" (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Role" "name" $metadata.name)
    "subjects" (list (dict "kind" "ServiceAccount" "name" "trainyard-controller" "namespace" $root.Release.Namespace))
  }}
  {{- include "trainyard.write" (list $root (list $role $binding)) }}
{{- end }}
