apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: all}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: any
      resources: [{name: cpu, nominalQuota: 1}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: team}
spec: {clusterQueue: all}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: queued
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  replicatedJobs:
  - name: node
    template:
      spec:
        template:
          metadata:
            annotations: {test.trainyard.dev/run-for: 1s}
          spec:
            containers:
            - name: node
              image: test.trainyard.dev/base:1
              command: ["true"]
              resources: {requests: {cpu: 100m}}
