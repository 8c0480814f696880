apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainyard-controller
  namespace: trainyard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainyard-controller
rules:
# It never writes a job's spec. It deletes a job when its TTL is up, and patches only a finalizer, on
# jobs that say whenDeleted: Delete, and the annotation that names the worker cluster of a MultiKueue job.
- apiGroups: [trainyard.dev]
  resources: [trainjobs]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [trainyard.dev]
  resources: [trainjobs/status, trainjobs/finalizers]
  verbs: [update]
- apiGroups: [trainyard.dev]
  resources: [trainingruntimes, clustertrainingruntimes]
  verbs: [get, list, watch]
# Pinned runtimes.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, watch, create, delete]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, create, patch, delete]
# It stops Jobs and pods and lifts their gates. It creates a Job only as a dry run, to see whether Kueue would hold it.
# It patches only an annotation on a Job, to wake the Job controller.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
# To keep the end of a failed pod's log, where its agent has sent none.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# To find out whether a node whose agents have fallen silent is dead.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
# To check that a subdomain is free, and to remove the Service of a JobSet that it has deleted.
- apiGroups: [""]
  resources: [services]
  verbs: [get, delete]
# Companions. Changing who owns a claim takes the right to delete it.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
# To see whether a workspace is a disk, which only one node can mount.
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
# No other verb is safe: the answer to a patch, an update or a deletion can hold the Secret's data.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
  resources: [podgroups]
  verbs: [get, list, watch, create, delete]
# Only a change of a PodGroup has Coscheduling look at waiting gangs again.
- apiGroups: [scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [patch]
# Only events tell why a pod could not be created, or that one which exited 0 had been evicted.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/status, workloads/finalizers]
  verbs: [update]
- apiGroups: [kueue.x-k8s.io]
  resources: [localqueues, clusterqueues, cohorts, resourceflavors, workloadpriorityclasses]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
# To notice when Kueue is installed.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [workloads.kueue.x-k8s.io]
  verbs: [list, watch]
# To check which pod an agent is in, and who asks for the metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# To publish the webhook's certificate authority.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [trainyard]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainyard-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainyard-controller}
subjects:
- {kind: ServiceAccount, name: trainyard-controller, namespace: trainyard-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trainyard-controller
  namespace: trainyard-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
# Leader election reports through the older events API.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [trainyard-webhook-cert]
  verbs: [list, watch, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [trainyard-agents-cert]
  verbs: [get, update]
---
# The leader fills it with the certificate that agents trust.
apiVersion: v1
kind: Secret
metadata:
  name: trainyard-agents-cert
  namespace: trainyard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trainyard-controller
  namespace: trainyard-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trainyard-controller}
subjects:
- {kind: ServiceAccount, name: trainyard-controller, namespace: trainyard-system}
