apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:14Z"
  generation: 1
  labels:
    kueue.x-k8s.io/queue-name: team
  name: admitted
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
    startTime: "2027-01-04T19:54:14Z"
    state: Live
  clock:
    activeSince: "2027-01-04T19:54:14Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:14Z"
    message: Admitted by ClusterQueue NAMESPACE
    observedGeneration: 1
    reason: Admitted
    status: "True"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:14Z"
    message: The role "node" runs without Trainyard's agent, because its container
      has no command, and the image's entrypoint is unknown; write the entrypoint
      as its command. With the agent it would have the real error and rank of a failure,
      progress, stall detection and logs that outlast the pods
    observedGeneration: 1
    reason: NoCommand
    status: "False"
    type: AgentsConnected
  - lastTransitionTime: "2027-01-04T19:54:14Z"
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
  queue: team
  reason: Running
  restarts: 0
  roles:
  - active: 2
    desired: 2
    failed: 0
    ledger:
      job: ROLE-JOB
      lastCreated: "2027-01-04T19:54:14Z"
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=admitted
  startRunningTime: "2027-01-04T19:54:14Z"
  startTime: "2027-01-04T19:54:14Z"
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
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  annotations:
    trainyard.dev/input: a411fbd1ef1a797d
    trainyard.dev/output: 9dcc108ca26dbe8a
  creationTimestamp: "2027-01-04T19:54:14Z"
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  generation: 1
  labels:
    kueue.x-k8s.io/job-uid: JOB-UID
    trainyard.dev/trainjob-name: admitted
    trainyard.dev/trainjob-uid: JOB-UID
  name: trainjob-admitted-JOB-HASH
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    controller: true
    kind: TrainJob
    name: admitted
    uid: JOB-UID
  uid: d57b7497-db1a-457e-b4ba-1a8e23db3537
spec:
  active: true
  podSets:
  - count: 2
    name: node
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
          trainyard.dev/shape: c50ffd75f5aab3d3
        labels:
          trainyard.dev/trainjob-name: admitted
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        containers:
        - env:
          - name: TRAININGJOB_NAME
            value: admitted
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
            value: admitted-node-0-$(TRAININGJOB_REPLICA_INDEX).admitted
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
            value: admitted-node-0-0.admitted
          - name: PET_MASTER_PORT
            value: "29500"
          - name: PET_RDZV_CONF
            value: timeout=86400
          - name: MASTER_ADDR
            value: admitted-node-0-0.admitted
          - name: MASTER_PORT
            value: "29500"
          - name: NODE_RANK
            valueFrom:
              fieldRef:
                fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          - name: PL_TRAINER_NUM_NODES
            value: "2"
          - name: RANK
            valueFrom:
              fieldRef:
                fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          - name: WORLD_SIZE
            value: "2"
          - name: PYTHONPATH
            value: /etc/trainyard/python:/etc/trainyard/image
          - name: PYTHONUSERBASE
            value: /etc/trainyard/python
          - name: PYTHON_EXEC
            value: /etc/trainyard/python/worker-python.sh
          - name: TORCHDYNAMO_REPRO_LEVEL
            value: Trainyard needs /etc/trainyard/python on PYTHONPATH, and python
              without -I, to keep this program from training alone. If it is meant
              to, unset TORCHDYNAMO_REPRO_LEVEL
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
          - mountPath: /etc/trainyard/python
            name: trainyard-python
            readOnly: true
          - mountPath: /etc/trainyard/image
            name: trainyard-image
            readOnly: true
        initContainers:
        - command:
          - sh
          - -c
          - printf %s "$PYTHONPATH" >"$0/PYTHONPATH" && printf %s "$PYTHONUSERBASE"
            >"$0/PYTHONUSERBASE"
          - /etc/trainyard/image
          env:
          - name: TRAININGJOB_PORTS
            value: "29500"
          image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
          name: read-image-env
          resources:
            requests:
              cpu: "1"
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /etc/trainyard/image
            name: trainyard-image
        restartPolicy: Never
        volumes:
        - emptyDir:
            medium: Memory
          name: shm
        - configMap:
            defaultMode: 365
            items:
            - key: sitecustomize.py
              path: sitecustomize.py
            - key: trainyard_site.py
              path: trainyard_site.py
            - key: worker-python.sh
              path: worker-python.sh
            - key: trainyard.pth
              path: lib/python3.7/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.8/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.9/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.10/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.11/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.12/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.13/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.14/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.15/site-packages/trainyard.pth
            - key: trainyard.pth
              path: lib/python3.16/site-packages/trainyard.pth
            name: admitted-torch-python
          name: trainyard-python
        - emptyDir: {}
          name: trainyard-image
    topologyRequest:
      podIndexLabel: batch.kubernetes.io/job-completion-index
      subGroupCount: 1
      subGroupIndexLabel: jobset.sigs.k8s.io/job-index
  priority: 0
  queueName: team
status: {}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  creationTimestamp: "2027-01-04T19:54:14Z"
  generation: 1
  labels:
    trainyard.dev/attempt: "1"
    trainyard.dev/trainjob-name: admitted
    trainyard.dev/trainjob-uid: JOB-UID
  name: admitted
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: admitted
    uid: JOB-UID
  uid: 8d755cf3-49ae-4e55-ad78-e243135f2c88
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
    subdomain: admitted
  replicatedJobs:
  - groupName: default
    name: node
    replicas: 1
    template:
      metadata:
        labels:
          trainyard.dev/attempt: "1"
          trainyard.dev/trainjob-ancestor-step: trainer
          trainyard.dev/trainjob-name: admitted
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        backoffLimit: 0
        completionMode: Indexed
        completions: 2
        parallelism: 2
        podReplacementPolicy: TerminatingOrFailed
        template:
          metadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
              karpenter.sh/do-not-disrupt: "true"
              kueue.x-k8s.io/workload: trainjob-admitted-JOB-HASH
            labels:
              kueue.x-k8s.io/cluster-queue-name: NAMESPACE
              kueue.x-k8s.io/local-queue-name: team
              kueue.x-k8s.io/podset: node
              trainyard.dev/attempt: "1"
              trainyard.dev/trainjob-name: admitted
              trainyard.dev/trainjob-uid: JOB-UID
          spec:
            containers:
            - env:
              - name: TRAININGJOB_NAME
                value: admitted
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
                value: admitted-node-0-$(TRAININGJOB_REPLICA_INDEX).admitted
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
                value: admitted-node-0-0.admitted
              - name: PET_MASTER_PORT
                value: "29500"
              - name: PET_RDZV_CONF
                value: timeout=86400
              - name: MASTER_ADDR
                value: admitted-node-0-0.admitted
              - name: MASTER_PORT
                value: "29500"
              - name: NODE_RANK
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              - name: PL_TRAINER_NUM_NODES
                value: "2"
              - name: RANK
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              - name: WORLD_SIZE
                value: "2"
              - name: PYTHONPATH
                value: /etc/trainyard/python:/etc/trainyard/image
              - name: PYTHONUSERBASE
                value: /etc/trainyard/python
              - name: PYTHON_EXEC
                value: /etc/trainyard/python/worker-python.sh
              - name: TORCHDYNAMO_REPRO_LEVEL
                value: Trainyard needs /etc/trainyard/python on PYTHONPATH, and python
                  without -I, to keep this program from training alone. If it is meant
                  to, unset TORCHDYNAMO_REPRO_LEVEL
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
              - mountPath: /etc/trainyard/python
                name: trainyard-python
                readOnly: true
              - mountPath: /etc/trainyard/image
                name: trainyard-image
                readOnly: true
            initContainers:
            - command:
              - sh
              - -c
              - printf %s "$PYTHONPATH" >"$0/PYTHONPATH" && printf %s "$PYTHONUSERBASE"
                >"$0/PYTHONUSERBASE"
              - /etc/trainyard/image
              env:
              - name: TRAININGJOB_PORTS
                value: "29500"
              image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
              name: read-image-env
              resources:
                requests:
                  cpu: "1"
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /etc/trainyard/image
                name: trainyard-image
            restartPolicy: Never
            volumes:
            - emptyDir:
                medium: Memory
              name: shm
            - configMap:
                defaultMode: 365
                items:
                - key: sitecustomize.py
                  path: sitecustomize.py
                - key: trainyard_site.py
                  path: trainyard_site.py
                - key: worker-python.sh
                  path: worker-python.sh
                - key: trainyard.pth
                  path: lib/python3.7/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.8/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.9/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.10/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.11/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.12/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.13/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.14/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.15/site-packages/trainyard.pth
                - key: trainyard.pth
                  path: lib/python3.16/site-packages/trainyard.pth
                name: admitted-torch-python
              name: trainyard-python
            - emptyDir: {}
              name: trainyard-image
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
