apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2026-12-26T07:13:19Z"
  generation: 1
  name: restarting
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
    startTime: "2026-12-26T07:13:19Z"
    state: Stopping
    suspect:
      cause: Process
      exitCode: 1
      index: 1
      message: crashed
      node: node-3
      reason: Error
      role: node
      startTime: "2026-12-26T07:12:19Z"
      time: "2026-12-26T07:13:19Z"
  clock:
    activeSince: "2026-12-26T07:13:19Z"
  conditions:
  - lastTransitionTime: "2026-12-26T07:13:19Z"
    message: The job is in no queue and no gang
    observedGeneration: 1
    reason: NoQueue
    status: "True"
    type: Admitted
  - lastTransitionTime: "2026-12-26T07:13:19Z"
    message: ""
    observedGeneration: 1
    reason: Restarting
    status: "False"
    type: Running
  desiredNodes: 2
  message: node 1 on node-3 exited with code 1. Waiting for 1 pod to stop
  nodes: 1
  nodesSummary: 1/2
  observedGeneration: 1
  phase: Restarting
  reason: Stopping
  restarts: 0
  roles:
  - active: 1
    desired: 2
    failed: 0
    ledger:
      job: ROLE-JOB
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=restarting
  startRunningTime: "2026-12-26T07:13:19Z"
  startTime: "2026-12-26T07:13:19Z"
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
