apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:16Z"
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
    policies: {}
    startTime: "2027-01-04T19:54:16Z"
    state: Stopped
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:16Z"
    message: The role "node" runs without Trainyard's agent, because its container
      has no command, and the image's entrypoint is unknown; write the entrypoint
      as its command. With the agent it would have the real error and rank of a failure,
      progress, stall detection and logs that outlast the pods
    observedGeneration: 1
    reason: NoCommand
    status: "False"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:16Z"
    message: The job asks for no capacity while it is suspended
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:16Z"
    message: ""
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:16Z"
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
  startRunningTime: "2027-01-04T19:54:16Z"
  startTime: "2027-01-04T19:54:16Z"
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
