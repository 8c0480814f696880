apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:39Z"
  generation: 1
  name: unfinished
  namespace: NAMESPACE
  uid: JOB-UID
spec:
  code:
    digest: 0123456789abcdef
    requirements: requirements.txt
    secretNames:
    - code
  initializer:
    dataset:
      storageUri: s3://datasets/clusters/
  runPolicy:
    restart:
      policy: Never
  runtimeRef:
    name: torch-distributed
  trainer:
    command:
    - torchrun
    - train.py
    mounts:
    - configMap: settings
      path: /settings
    numNodes: 2
    resourcesPerNode:
      requests:
        cpu: "1"
  workspace:
    size: 1Gi
    storageClassName: shared
status:
  attempt:
    agentImage: trainyard.dev/trainyard:dev
    inPlace: true
    initialNodes: 2
    number: 1
    policies:
      downloads:
      - digest: e86f983552893619
        name: dataset-initializer
      restart:
        policy: Never
    startTime: "2027-01-04T19:54:39Z"
    state: Stopped
  claims:
  - name: unfinished-workspace
    uid: CLAIM-UID
  clock:
    activeSince: "2027-01-04T19:54:39Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:43Z"
    message: The job has ended and asks for no capacity
    observedGeneration: 1
    reason: Finished
    status: "False"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:43Z"
    message: ""
    observedGeneration: 1
    reason: Failed
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:43Z"
    message: The agent of every running pod is connected
    observedGeneration: 1
    reason: Connected
    status: "True"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:43Z"
    message: 'KeyError: ''input_idz''. Rank 3 in pod node[1] on Node node-3 exited
      with code 1, and the restart policy doesn''t retry that'
    observedGeneration: 1
    reason: ProcessFailed
    status: "True"
    type: Failed
  desiredNodes: 2
  endTime: "2027-01-04T19:54:43Z"
  failures:
  - action: EndJob
    cause: Process
    error: 'KeyError: ''input_idz'''
    exitCode: 1
    index: 1
    message: |-
      Traceback (most recent call last):
      KeyError: 'input_idz'
    node: node-3
    pod: unfinished-node-0-1-zp5zl
    rank: 3
    reason: Error
    role: node
    startTime: "2027-01-04T19:54:42Z"
    time: "2027-01-04T19:54:43Z"
  finishedInitializers:
  - digest: e86f983552893619
    name: dataset-initializer
  message: 'KeyError: ''input_idz''. Rank 3 in pod node[1] on Node node-3 exited with
    code 1, and the restart policy doesn''t retry that'
  nodes: 0
  nodesSummary: "2"
  observedGeneration: 1
  outcome:
    message: 'KeyError: ''input_idz''. Rank 3 in pod node[1] on Node node-3 exited
      with code 1, and the restart policy doesn''t retry that'
    phase: Failed
    reason: ProcessFailed
  phase: Failed
  reason: ProcessFailed
  restarts: 0
  roles:
  - active: 0
    desired: 1
    failed: 0
    ledger:
      job: ROLE-JOB
      lastCreated: "2027-01-04T19:54:40Z"
      seen: "0"
      succeeded: "0"
    name: dataset-initializer
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 1
  - active: 0
    desired: 2
    failed: 1
    ledger:
      failed: "1"
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=unfinished
  startRunningTime: "2027-01-04T19:54:42Z"
  startTime: "2027-01-04T19:54:39Z"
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
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    trainyard.dev/agent-image: trainyard.dev/trainyard:dev
    workspace.trainyard.dev/12aec1c8ff520e14: '{"job":"unfinished","uid":"JOB-UID","serial":1,"program":"9fbe6e3b46761b67","sources":"e4d71d179a2d40f2","request":"a8108df60b6ece80"}'
  creationTimestamp: "2027-01-04T19:54:40Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    trainyard.dev/trainjob-name: unfinished
    trainyard.dev/trainjob-uid: JOB-UID
  name: unfinished-workspace
  namespace: NAMESPACE
  uid: CLAIM-UID
spec:
  accessModes:
  - ReadWriteMany
  resources:
    requests:
      storage: 1Gi
  storageClassName: shared
  volumeMode: Filesystem
status: {}
