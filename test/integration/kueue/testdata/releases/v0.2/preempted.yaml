apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:24Z"
  generation: 1
  name: preempted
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
    startTime: "2027-01-04T19:54:24Z"
    state: Stopped
  clock:
    activeSince: "2027-01-04T19:54:24Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:24Z"
    message: The role "node" runs without Trainyard's agent, because its container
      has no command, and the image's entrypoint is unknown; write the entrypoint
      as its command. With the agent it would have the real error and rank of a failure,
      progress, stall detection and logs that outlast the pods
    observedGeneration: 1
    reason: NoCommand
    status: "False"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:25Z"
    message: The job has ended and asks for no capacity
    observedGeneration: 1
    reason: Finished
    status: "False"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:25Z"
    message: ""
    observedGeneration: 1
    reason: Preempted
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:25Z"
    message: pod node[1] on Node node-3 was stopped (EvictionByEvictionAPI), and the
      restart policy doesn't retry that
    observedGeneration: 1
    reason: Disrupted
    status: "True"
    type: Failed
  desiredNodes: 2
  endTime: "2027-01-04T19:54:25Z"
  failures:
  - action: EndJob
    cause: Disruption
    index: 1
    message: 'Eviction API: evicting'
    node: node-3
    pod: preempted-node-0-1-wc6b5
    reason: EvictionByEvictionAPI
    role: node
    startTime: "2027-01-04T19:54:25Z"
    time: "2027-01-04T19:54:25Z"
  message: pod node[1] on Node node-3 was stopped (EvictionByEvictionAPI), and the
    restart policy doesn't retry that
  nodes: 0
  nodesSummary: "2"
  observedGeneration: 1
  outcome:
    message: pod node[1] on Node node-3 was stopped (EvictionByEvictionAPI), and the
      restart policy doesn't retry that
    phase: Preempted
    reason: Disrupted
  phase: Preempted
  reason: Disrupted
  restarts: 0
  roles:
  - active: 0
    desired: 2
    failed: 1
    ledger:
      failed: "1"
      job: ROLE-JOB
      lastCreated: "2027-01-04T19:54:24Z"
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=preempted
  startRunningTime: "2027-01-04T19:54:25Z"
  startTime: "2027-01-04T19:54:24Z"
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
