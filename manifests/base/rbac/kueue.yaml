# Kueue reads a JobSet's owner to learn that the JobSet is queued already. Without Kueue this does nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainyard-kueue
rules:
- apiGroups: [trainyard.dev]
  resources: [trainjobs]
  verbs: [get, list, watch]
# MultiKueue copies a job's status from the worker cluster that runs it.
- apiGroups: [trainyard.dev]
  resources: [trainjobs/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainyard-kueue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainyard-kueue}
subjects:
- {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
