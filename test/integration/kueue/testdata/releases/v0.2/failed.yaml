apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:21Z"
  generation: 1
  name: failed
  namespace: NAMESPACE
  uid: JOB-UID
spec:
  runPolicy:
    restart:
      policy: Never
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
    policies:
      restart:
        policy: Never
    startTime: "2027-01-04T19:54:22Z"
    state: Stopped
  clock:
    activeSince: "2027-01-04T19:54:22Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:22Z"
    message: The role "node" runs without Trainyard's agent, because its container
      has no command, and the image's entrypoint is unknown; write the entrypoint
      as its command. With the agent it would have the real error and rank of a failure,
      progress, stall detection and logs that outlast the pods
    observedGeneration: 1
    reason: NoCommand
    status: "False"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:22Z"
    message: The job has ended and asks for no capacity
    observedGeneration: 1
    reason: Finished
    status: "False"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:22Z"
    message: ""
    observedGeneration: 1
    reason: Failed
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:22Z"
    message: 'pod node[1] on Node node-1 exited with code 3, and the restart policy
      doesn''t retry that. Its log ends: crashed'
    observedGeneration: 1
    reason: ProcessFailed
    status: "True"
    type: Failed
  desiredNodes: 2
  endTime: "2027-01-04T19:54:22Z"
  failures:
  - action: EndJob
    cause: Process
    exitCode: 3
    index: 1
    message: crashed
    node: node-1
    pod: failed-node-0-1-rwsg6
    reason: Error
    role: node
    startTime: "2027-01-04T19:53:22Z"
    time: "2027-01-04T19:54:22Z"
  message: 'pod node[1] on Node node-1 exited with code 3, and the restart policy
    doesn''t retry that. Its log ends: crashed'
  nodes: 0
  nodesSummary: "2"
  observedGeneration: 1
  outcome:
    message: 'pod node[1] on Node node-1 exited with code 3, and the restart policy
      doesn''t retry that. Its log ends: crashed'
    phase: Failed
    reason: ProcessFailed
  phase: Failed
  reason: ProcessFailed
  restarts: 0
  roles:
  - active: 0
    desired: 2
    failed: 1
    ledger:
      failed: "1"
      job: ROLE-JOB
      lastCreated: "2027-01-04T19:54:22Z"
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=failed
  startRunningTime: "2027-01-04T19:54:22Z"
  startTime: "2027-01-04T19:54:22Z"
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
