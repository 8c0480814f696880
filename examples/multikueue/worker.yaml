# Apply this to each worker cluster. The manager's Kueue connects as this ServiceAccount.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: multikueue
  namespace: kueue-system
---
# Kueue also watches each kind in its integrations.frameworks on the workers: here Jobs and JobSets.
# To dispatch those too, add create and delete.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: multikueue-trainyard
rules:
- apiGroups: [trainyard.dev]
  resources: [trainjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/status]
  verbs: [patch, update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: multikueue-trainyard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: multikueue-trainyard}
subjects:
- {kind: ServiceAccount, name: multikueue, namespace: kueue-system}
