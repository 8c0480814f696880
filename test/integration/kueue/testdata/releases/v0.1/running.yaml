apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2026-12-26T07:13:14Z"
  generation: 1
  name: running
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
    startTime: "2026-12-26T07:13:14Z"
    state: Live
  clock:
    activeSince: "2026-12-26T07:13:14Z"
  conditions:
  - lastTransitionTime: "2026-12-26T07:13:14Z"
    message: The job is in no queue and no gang
    observedGeneration: 1
    reason: NoQueue
    status: "True"
    type: Admitted
  - lastTransitionTime: "2026-12-26T07:13:15Z"
    message: The training pods have started
    observedGeneration: 1
    reason: Running
    status: "True"
    type: Running
  desiredNodes: 2
  message: 2 of 2 training pods running
  nodes: 2
  nodesSummary: 2/2
  observedGeneration: 1
  phase: Running
  reason: Running
  restarts: 0
  roles:
  - active: 2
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
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=running
  startRunningTime: "2026-12-26T07:13:15Z"
  startTime: "2026-12-26T07:13:14Z"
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
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  creationTimestamp: "2026-12-26T07:13:14Z"
  generation: 1
  labels:
    trainyard.dev/attempt: "1"
    trainyard.dev/trainjob-name: running
    trainyard.dev/trainjob-uid: JOB-UID
  name: running
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: running
    uid: JOB-UID
  uid: 90ed03eb-6f55-4547-bf19-ed459086444f
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
    subdomain: running
  replicatedJobs:
  - groupName: default
    name: node
    replicas: 1
    template:
      metadata:
        labels:
          trainyard.dev/attempt: "1"
          trainyard.dev/trainjob-ancestor-step: trainer
          trainyard.dev/trainjob-name: running
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        backoffLimit: 0
        completionMode: Indexed
        completions: 2
        parallelism: 2
        podReplacementPolicy: TerminatingOrFailed
        template:
          metadata:
            labels:
              trainyard.dev/attempt: "1"
              trainyard.dev/trainjob-name: running
              trainyard.dev/trainjob-uid: JOB-UID
          spec:
            containers:
            - env:
              - name: TRAININGJOB_NAME
                value: running
              - name: TRAININGJOB_NAMESPACE
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.namespace
              - name: TRAININGJOB_REPLICA_NAME
                value: node
              - name: TRAININGJOB_REPLICA_INDEX
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              - name: TRAININGJOB_REPLICA_RESTARTCOUNT
                value: "0"
              - name: TRAININGJOB_SERVICE
                value: running-node-0-$(TRAININGJOB_REPLICA_INDEX).running
              - name: TRAININGJOB_PORTS
                value: "29500"
              - name: PET_NNODES
                value: "2"
              - name: PET_NPROC_PER_NODE
                value: "1"
              - name: PET_NODE_RANK
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              - name: PET_MASTER_ADDR
                value: running-node-0-0.running
              - name: PET_MASTER_PORT
                value: "29500"
              image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
              name: node
              ports:
              - containerPort: 29500
                protocol: TCP
              resources:
                requests:
                  cpu: "1"
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /dev/shm
                name: shm
            restartPolicy: Never
            volumes:
            - emptyDir:
                medium: Memory
              name: shm
  startupPolicy:
    startupPolicyOrder: AnyOrder
  successPolicy:
    operator: All
status:
  replicatedJobsStatus:
  - active: 1
    failed: 0
    name: node
    ready: 0
    succeeded: 0
    suspended: 0
  restarts: 0
