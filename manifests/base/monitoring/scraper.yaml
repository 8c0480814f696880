# The metrics' certificate is self-signed, so Prometheus shows a token that is good for nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainyard-scraper
  namespace: trainyard-system
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: trainyard-scraper
  namespace: trainyard-system
  annotations:
    kubernetes.io/service-account.name: trainyard-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainyard-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainyard-metrics-reader}
subjects:
- {kind: ServiceAccount, name: trainyard-scraper, namespace: trainyard-system}
