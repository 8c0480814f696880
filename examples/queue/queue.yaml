# A queue for one team. Set the quotas to what your cluster has.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 64}
      - {name: memory, nominalQuota: 512Gi}
      - {name: nvidia.com/gpu, nominalQuota: 16}
  # Elastic jobs borrow idle quota only from a queue that can take it back. In a cohort, each queue that lends
  # needs reclaimWithinCohort.
  preemption:
    withinClusterQueue: LowerPriority
    reclaimWithinCohort: LowerPriority
---
# Jobs with the label kueue.x-k8s.io/priority-class: urgent preempt the others.
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 100
---
# Under the name "default" it would also take the namespace's unlabelled jobs.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: team-a
spec:
  clusterQueue: research
