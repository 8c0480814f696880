apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2026-12-26T07:13:22Z"
  generation: 1
  name: node-fail
  namespace: NAMESPACE
  uid: JOB-UID
spec:
  runPolicy:
    restart:
      policy: Never
  runtimeRef:
    name: torch-distributed
  trainer:
    nodeSelector:
      test.trainyard.dev/pool: NAMESPACE
    numNodes: 1
    resourcesPerNode:
      requests:
        cpu: "1"
    tolerations:
    - key: test.trainyard.dev/pool
      operator: Exists
status:
  attempt:
    number: 1
    startTime: "2026-12-26T07:13:22Z"
    state: Stopped
  clock:
    activeSince: "2026-12-26T07:13:22Z"
  conditions:
  - lastTransitionTime: "2026-12-26T07:13:23Z"
    message: The job has ended and holds no capacity
    observedGeneration: 1
    reason: Finished
    status: "False"
    type: Admitted
  - lastTransitionTime: "2026-12-26T07:13:23Z"
    message: ""
    observedGeneration: 1
    reason: NodeFail
    status: "False"
    type: Running
  - lastTransitionTime: "2026-12-26T07:13:23Z"
    message: node 0 on NAMESPACE-doomed was lost with its node (NodeDeleted), and
      the restart policy doesn't retry that
    observedGeneration: 1
    reason: NodeLost
    status: "True"
    type: Failed
  desiredNodes: 1
  endTime: "2026-12-26T07:13:23Z"
  failures:
  - action: EndJob
    cause: Node
    index: 0
    node: NAMESPACE-doomed
    reason: NodeDeleted
    role: node
    startTime: "2026-12-26T07:13:22Z"
    time: "2026-12-26T07:13:23Z"
  message: node 0 on NAMESPACE-doomed was lost with its node (NodeDeleted), and the
    restart policy doesn't retry that
  nodes: 0
  nodesSummary: 0/1
  observedGeneration: 1
  outcome:
    message: node 0 on NAMESPACE-doomed was lost with its node (NodeDeleted), and
      the restart policy doesn't retry that
    phase: NodeFail
    reason: NodeLost
  phase: NodeFail
  reason: NodeLost
  restarts: 0
  roles:
  - active: 0
    desired: 1
    failed: 1
    ledger:
      failed: "0"
      job: ROLE-JOB
      seen: "0"
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=node-fail
  startRunningTime: "2026-12-26T07:13:22Z"
  startTime: "2026-12-26T07:13:22Z"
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
