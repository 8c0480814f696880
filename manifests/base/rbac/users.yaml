# These two add to Kubernetes' own roles view, edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainyard-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [trainyard.dev]
  resources: [trainjobs, trainjobs/status, trainjobs/scale, trainingruntimes, clustertrainingruntimes]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainyard-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [trainyard.dev]
  resources: [trainjobs, trainingruntimes]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [trainyard.dev]
  resources: [trainjobs/scale]
  verbs: [update, patch]
---
# A RoleBinding grants nothing outside its namespace, and whoever writes a job must see the runtimes on offer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainyard-runtime-reader
rules:
- apiGroups: [trainyard.dev]
  resources: [clustertrainingruntimes]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainyard-runtime-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainyard-runtime-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
