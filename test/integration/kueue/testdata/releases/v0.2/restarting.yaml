apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:19Z"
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
    policies: {}
    startTime: "2027-01-04T19:54:19Z"
    state: Stopping
    suspect:
      cause: Process
      exitCode: 1
      index: 1
      message: crashed
      node: node-2
      pod: restarting-node-0-1-7cltr
      reason: Error
      role: node
      startTime: "2027-01-04T19:53:20Z"
      time: "2027-01-04T19:54:20Z"
  clock:
    activeSince: "2027-01-04T19:54:19Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:19Z"
    message: The role "node" runs without Trainyard's agent, because its container
      has no command, and the image's entrypoint is unknown; write the entrypoint
      as its command. With the agent it would have the real error and rank of a failure,
      progress, stall detection and logs that outlast the pods
    observedGeneration: 1
    reason: NoCommand
    status: "False"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:19Z"
    message: The job is in no queue and no gang
    observedGeneration: 1
    reason: NoQueue
    status: "True"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:20Z"
    message: ""
    observedGeneration: 1
    reason: Restarting
    status: "False"
    type: Running
  desiredNodes: 2
  message: pod node[1] on Node node-2 exited with code 1. Waiting for 1 pod to stop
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
      lastCreated: "2027-01-04T19:54:20Z"
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=restarting
  startRunningTime: "2027-01-04T19:54:20Z"
  startTime: "2027-01-04T19:54:19Z"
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
  creationTimestamp: "2027-01-04T19:54:10Z"
  labels:
    trainyard.dev/runtime-revision: "true"
  name: torch-distributed-85a8ad2d6667e5df
  namespace: NAMESPACE
  uid: 55be8290-35a8-4b3d-97bb-370e80d74e40
revision: 1
