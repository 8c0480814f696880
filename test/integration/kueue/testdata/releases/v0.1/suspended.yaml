apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2026-12-26T07:13:16Z"
  generation: 2
  name: suspended
  namespace: NAMESPACE
  uid: JOB-UID
spec:
  runtimeRef:
    name: torch-distributed
  suspend: true
  trainer:
    numNodes: 2
    resourcesPerNode:
      requests:
        cpu: "1"
status:
  attempt:
    number: 1
    startTime: "2026-12-26T07:13:16Z"
    state: Stopped
  clock:
    pastActiveSeconds: 1
  conditions:
  - lastTransitionTime: "2026-12-26T07:13:17Z"
    message: The job asks for no capacity while it is suspended
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Admitted
  - lastTransitionTime: "2026-12-26T07:13:17Z"
    message: ""
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Running
  - lastTransitionTime: "2026-12-26T07:13:17Z"
    message: spec.suspend is set; unset it to resume
    observedGeneration: 2
    reason: Suspended
    status: "True"
    type: Suspended
  desiredNodes: 2
  message: spec.suspend is set; unset it to resume
  nodes: 0
  nodesSummary: 0/2
  observedGeneration: 2
  phase: Suspended
  reason: Suspended
  restarts: 0
  roles:
  - active: 0
    desired: 2
    failed: 0
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=suspended
  startRunningTime: "2026-12-26T07:13:17Z"
  startTime: "2026-12-26T07:13:16Z"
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
