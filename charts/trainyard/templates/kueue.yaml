{{ .Files.Get "base/rbac/kueue.yaml"
  | replace "namespace: kueue-system" (printf "namespace: %q" .Values.kueue.namespace)
  | replace "name: kueue-controller-manager" (printf "name: %q" .Values.kueue.serviceAccount) }}
