apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2026-12-26T07:13:20Z"
  generation: 1
  name: succeeded
  namespace: NAMESPACE
  uid: JOB-UID
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    resourcesPerNode:
      requests:
        cpu: "1"
status:
  attempt:
    number: 1
    startTime: "2026-12-26T07:13:20Z"
    state: Stopped
  clock:
    activeSince: "2026-12-26T07:13:20Z"
  conditions:
  - lastTransitionTime: "2026-12-26T07:13:20Z"
    message: The job has ended and holds no capacity
    observedGeneration: 1
    reason: Finished
    status: "False"
    type: Admitted
  - lastTransitionTime: "2026-12-26T07:13:20Z"
    message: ""
    observedGeneration: 1
    reason: Succeeded
    status: "False"
    type: Running
  - lastTransitionTime: "2026-12-26T07:13:20Z"
    message: 'Complete: role node'
    observedGeneration: 1
    reason: Completed
    status: "True"
    type: Complete
  desiredNodes: 2
  endTime: "2026-12-26T07:13:20Z"
  message: 'Complete: role node'
  nodes: 0
  nodesSummary: 0/2
  observedGeneration: 1
  outcome:
    message: 'Complete: role node'
    phase: Succeeded
    reason: Completed
  phase: Succeeded
  reason: Completed
  restarts: 0
  roles:
  - active: 0
    desired: 2
    failed: 0
    ledger:
      job: ROLE-JOB
      seen: 0-1
      succeeded: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 2
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=succeeded
  startRunningTime: "2026-12-26T07:13:20Z"
  startTime: "2026-12-26T07:13:20Z"
---
apiVersion: apps/v1
data:
  kind: ClusterTrainingRuntime
  name: torch-distributed
  spec:
    mlPolicy:
      numNodes: 1
      torch: {}
    template:
      spec:
        replicatedJobs:
        - groupName: default
          name: node
          replicas: 1
          template:
            metadata:
              labels:
                trainyard.dev/trainjob-ancestor-step: trainer
            spec:
              template:
                metadata: {}
                spec:
                  containers:
                  - image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
                    name: node
                    resources: {}
                    volumeMounts:
                    - mountPath: /dev/shm
                      name: shm
                  volumes:
                  - emptyDir:
                      medium: Memory
                    name: shm
kind: ControllerRevision
metadata:
  creationTimestamp: "2026-12-26T07:13:13Z"
  labels:
    trainyard.dev/runtime-revision: "true"
  name: torch-distributed-85a8ad2d6667e5df
  namespace: NAMESPACE
  uid: 4e551659-cf77-48c1-aaea-7416babe8240
revision: 1
