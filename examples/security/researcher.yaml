# For a RoleBinding in a team's namespace. It allows jobs, but not the runtimes, pods and Secrets that Kubernetes' role edit allows too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainjob-researcher
rules:
- apiGroups: [trainyard.dev]
  resources: [trainjobs, trainjobs/scale]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [trainyard.dev]
  resources: [trainingruntimes]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods, pods/log, events]
  verbs: [get, list, watch]
