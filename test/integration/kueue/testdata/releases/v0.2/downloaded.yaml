apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:35Z"
  generation: 2
  name: downloaded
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
  runtimeRef:
    name: torch-distributed
  suspend: true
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
      - digest: a121ba0a92c1571d
        name: dataset-initializer
    startTime: "2027-01-04T19:54:35Z"
    state: Stopped
  claims:
  - name: downloaded-workspace
    uid: CLAIM-UID
  clock:
    pastActiveSeconds: 4
    pastRunSeconds: 2
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:39Z"
    message: The job asks for no capacity while it is suspended
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:39Z"
    message: ""
    observedGeneration: 2
    reason: Suspended
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:39Z"
    message: The agent of every running pod is connected
    observedGeneration: 1
    reason: Connected
    status: "True"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:39Z"
    message: spec.suspend is set; unset it to resume
    observedGeneration: 2
    reason: Suspended
    status: "True"
    type: Suspended
  desiredNodes: 2
  finishedInitializers:
  - digest: a121ba0a92c1571d
    name: dataset-initializer
  message: spec.suspend is set; unset it to resume
  nodes: 0
  nodesSummary: 0/2
  observedGeneration: 2
  phase: Suspended
  reason: Suspended
  restarts: 0
  roles:
  - active: 0
    desired: 0
    failed: 0
    name: dataset-initializer
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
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
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=downloaded
  startRunningTime: "2027-01-04T19:54:37Z"
  startTime: "2027-01-04T19:54:35Z"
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
    workspace.trainyard.dev/5426f56ea3f6a7aa: '{"job":"downloaded","uid":"JOB-UID","serial":1,"program":"9fbe6e3b46761b67","sources":"e4d71d179a2d40f2","request":"a8108df60b6ece80"}'
  creationTimestamp: "2027-01-04T19:54:35Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    trainyard.dev/trainjob-name: downloaded
    trainyard.dev/trainjob-uid: JOB-UID
  name: downloaded-workspace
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
