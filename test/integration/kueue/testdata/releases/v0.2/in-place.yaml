apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:26Z"
  finalizers:
  - trainyard.dev/delete-claims
  generation: 1
  labels:
    kueue.x-k8s.io/queue-name: team
  name: in-place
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
    whenDeleted: Delete
status:
  attempt:
    agentImage: trainyard.dev/trainyard:dev
    inPlace: true
    initialNodes: 2
    number: 1
    policies:
      downloads:
      - digest: 931625807c26d7f7
        name: dataset-initializer
    restartsInPlace: 1
    startTime: "2027-01-04T19:54:26Z"
    state: Live
  blamedNodes:
  - node-3
  claims:
  - name: in-place-workspace
    uid: CLAIM-UID
  clock:
    activeSince: "2027-01-04T19:54:26Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:26Z"
    message: Admitted by ClusterQueue NAMESPACE
    observedGeneration: 1
    reason: Admitted
    status: "True"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:33Z"
    message: The training pods have started
    observedGeneration: 1
    reason: Running
    status: "True"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:29Z"
    message: The agent of every running pod is connected
    observedGeneration: 1
    reason: Connected
    status: "True"
    type: AgentsConnected
  desiredNodes: 2
  failures:
  - action: RestartAll
    cause: Process
    error: 'KeyError: ''input_idz'''
    exitCode: 1
    inPlace: true
    index: 1
    message: |-
      Traceback (most recent call last):
      KeyError: 'input_idz'
    node: node-3
    pod: in-place-node-0-1-j6xj6
    rank: 3
    reason: Error
    role: node
    startTime: "2027-01-04T19:54:28Z"
    time: "2027-01-04T19:54:30Z"
  finishedInitializers:
  - digest: 931625807c26d7f7
    name: dataset-initializer
  message: 2 of 2 training pods running
  nodes: 2
  nodesSummary: 2/2
  observedGeneration: 1
  phase: Running
  progressSummary:
    done: 45%
    eta: 13m
    loss: "0.23"
    lossHistory: "4:0.23"
  queue: team
  reason: Running
  restarts: 1
  roles:
  - active: 0
    desired: 1
    failed: 0
    ledger:
      job: ROLE-JOB
      lastCreated: "2027-01-04T19:54:27Z"
      seen: "0"
      succeeded: "0"
    name: dataset-initializer
    pending: 0
    restarting: 0
    restarts: 0
    scheduled: 0
    succeeded: 1
  - active: 2
    budget:
      lastFailureProgress:
        percentage: 45
        step: 45
      lastFailureTime: "2027-01-04T19:54:30Z"
      quickFailures: 1
      used: 1
    desired: 2
    failed: 0
    ledger:
      seen: 0-1
    name: node
    pending: 0
    restarting: 0
    restarts: 1
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=in-place
  startRunningTime: "2027-01-04T19:54:28Z"
  startTime: "2027-01-04T19:54:26Z"
  trainerStatus:
    estimatedRemainingSeconds: 795
    lastUpdatedTime: "2027-01-04T19:54:30Z"
    metrics:
    - name: loss
      value: "0.23"
    - name: step
      value: "45"
    progressPercentage: 45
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
    trainyard.dev/output: b0b3de365ce46436
  creationTimestamp: "2027-01-04T19:54:26Z"
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  generation: 1
  labels:
    kueue.x-k8s.io/job-uid: JOB-UID
    trainyard.dev/trainjob-name: in-place
    trainyard.dev/trainjob-uid: JOB-UID
  name: trainjob-in-place-JOB-HASH
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    controller: true
    kind: TrainJob
    name: in-place
    uid: JOB-UID
  uid: 16a2d854-d65a-4674-97cf-0d1dea7d9bf9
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
          kubectl.kubernetes.io/default-container: node
          trainyard.dev/shape: c50ffd75f5aab3d3
        labels:
          trainyard.dev/trainjob-name: in-place
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        containers:
        - command:
          - /run/trainyard/trainyard-agent
          - run
          - --keep-user-base
          - --log-folder=/workspace/logs/in-place
          - --log-name=node-$(TRAININGJOB_REPLICA_INDEX)
          - --log-bytes=5368709
          - --packages=/trainyard-packages
          - --fence-file=/workspace/logs/in-place/.NAMESPACE.node-$(TRAININGJOB_REPLICA_INDEX).fence
          - --fence-order=1799092466.1.$(TRAININGJOB_REPLICA_RESTARTCOUNT)
          - --
          - python3
          - -c
          - import os, sys; os.environ["PYTHONPATH"] = ":".join(filter(None, ["/etc/trainyard/python",
            os.getenv("PYTHONPATH")])); os.environ.setdefault("PYTHONUSERBASE", "/etc/trainyard/python");
            os.environ.setdefault("PYTHON_EXEC", "/etc/trainyard/python/worker-python.sh");
            os.execvp(sys.argv[1], sys.argv[1:])
          - torchrun
          - train.py
          env:
          - name: TRAININGJOB_NAME
            value: in-place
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
            value: in-place-node-0-$(TRAININGJOB_REPLICA_INDEX).in-place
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
            value: in-place-node-0-0.in-place
          - name: PET_MASTER_PORT
            value: "29500"
          - name: PET_RDZV_CONF
            value: timeout=86400
          - name: MASTER_ADDR
            value: in-place-node-0-0.in-place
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
          - name: TRAININGJOB_HEARTBEAT
            value: /run/trainyard/heartbeat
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
          - mountPath: /settings
            name: trainyard-mount-8bafd638
            readOnly: true
          - mountPath: /workspace
            name: workspace
          - mountPath: /workspace/output
            name: workspace
            subPath: output
          - mountPath: /etc/trainyard/python
            name: trainyard-python
            readOnly: true
          - mountPath: /run/trainyard
            name: trainyard-agent
          - mountPath: /trainyard-code
            name: trainyard-code
          - mountPath: /trainyard-packages
            name: trainyard-packages
        initContainers:
        - command:
          - trainyard-agent
          - install
          - /run/trainyard
          env:
          - name: TRAININGJOB_PORTS
            value: "29500"
          image: trainyard.dev/trainyard:dev
          imagePullPolicy: IfNotPresent
          name: trainyard-agent
          resources:
            requests:
              cpu: "1"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /run/trainyard
            name: trainyard-agent
        - args:
          - --sub-path=
          - --folder=output
          - --group=65532
          command:
          - trainyard-initializer
          - prepare
          - --claim=/claim
          env:
          - name: TRAININGJOB_PORTS
            value: "29500"
          image: trainyard.dev/trainyard:dev
          name: prepare-workspace
          resources:
            requests:
              cpu: "1"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - CHOWN
              - DAC_OVERRIDE
              - FOWNER
              - SETGID
              - SETUID
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: false
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /claim
            name: workspace
        - command:
          - /run/trainyard/trainyard-agent
          - prepare-code
          - --parts=/run/trainyard-code-parts
          - --requirements=requirements.txt
          env:
          - name: TRAININGJOB_PORTS
            value: "29500"
          image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
          name: prepare-code
          resources:
            requests:
              cpu: "1"
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /dev/shm
            name: shm
          - mountPath: /settings
            name: trainyard-mount-8bafd638
            readOnly: true
          - mountPath: /workspace
            name: workspace
          - mountPath: /workspace/output
            name: workspace
            subPath: output
          - mountPath: /etc/trainyard/python
            name: trainyard-python
            readOnly: true
          - mountPath: /run/trainyard
            name: trainyard-agent
          - mountPath: /trainyard-code
            name: trainyard-code
          - mountPath: /trainyard-packages
            name: trainyard-packages
          - mountPath: /run/trainyard-code-parts
            name: trainyard-code-parts
            readOnly: true
        restartPolicy: Never
        securityContext:
          fsGroup: 65532
          fsGroupChangePolicy: OnRootMismatch
        volumes:
        - emptyDir:
            medium: Memory
          name: shm
        - configMap:
            name: settings
          name: trainyard-mount-8bafd638
        - name: workspace
          persistentVolumeClaim:
            claimName: in-place-workspace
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
            name: in-place-torch-python
          name: trainyard-python
        - emptyDir: {}
          name: trainyard-agent
        - emptyDir: {}
          name: trainyard-code
        - emptyDir: {}
          name: trainyard-packages
        - name: trainyard-code-parts
          projected:
            sources:
            - secret:
                items:
                - key: part
                  path: "0"
                name: code
    topologyRequest:
      podIndexLabel: batch.kubernetes.io/job-completion-index
      subGroupCount: 1
      subGroupIndexLabel: jobset.sigs.k8s.io/job-index
  priority: 0
  queueName: team
status: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    trainyard.dev/agent-image: trainyard.dev/trainyard:dev
    workspace.trainyard.dev/f31cbc3f974859e5: '{"job":"in-place","uid":"JOB-UID","serial":1,"program":"9fbe6e3b46761b67","sources":"e4d71d179a2d40f2","request":"a8108df60b6ece80"}'
  creationTimestamp: "2027-01-04T19:54:26Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    trainyard.dev/trainjob-name: in-place
    trainyard.dev/trainjob-uid: JOB-UID
  name: in-place-workspace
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
---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-04T19:54:26Z"
  name: in-place-delete-claims-JOB-HASH
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: in-place
    uid: JOB-UID
  uid: 2abd8ceb-6ab1-4944-bf0c-115988f4c741
---
apiVersion: v1
binaryData:
  log.gz: H4sIAAAAAAAA/youSS1QMDHl8k6tdC0qyi+yUlDPzCsoLYnPTKlS5wIEAAD//5a8YM0eAAAA
immutable: true
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-04T19:54:32Z"
  labels:
    trainyard.dev/trainjob-name: in-place
  name: in-place-log-1505a2e1b6
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: in-place
    uid: JOB-UID
  uid: 3184e1c1-e757-44f6-9e10-79e0a423eb13
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  creationTimestamp: "2027-01-04T19:54:27Z"
  generation: 1
  labels:
    trainyard.dev/attempt: "1"
    trainyard.dev/trainjob-name: in-place
    trainyard.dev/trainjob-uid: JOB-UID
  name: in-place
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: in-place
    uid: JOB-UID
  uid: 523cf598-ffde-48af-9c36-55b2c7f72880
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
    subdomain: in-place
  replicatedJobs:
  - groupName: default
    name: dataset-initializer
    replicas: 1
    template:
      metadata:
        labels:
          trainyard.dev/attempt: "1"
          trainyard.dev/trainjob-ancestor-step: dataset-initializer
          trainyard.dev/trainjob-name: in-place
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        backoffLimit: 0
        completionMode: Indexed
        completions: 1
        parallelism: 1
        podReplacementPolicy: TerminatingOrFailed
        template:
          metadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
              karpenter.sh/do-not-disrupt: "true"
            labels:
              trainyard.dev/attempt: "1"
              trainyard.dev/trainjob-name: in-place
              trainyard.dev/trainjob-uid: JOB-UID
          spec:
            containers:
            - command:
              - trainyard-initializer
              - dataset
              env:
              - name: STORAGE_URI
                value: s3://datasets/clusters/
              image: trainyard.dev/trainyard:dev
              name: dataset-initializer
              resources:
                requests:
                  cpu: 100m
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                  - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /workspace
                name: workspace
            initContainers:
            - args:
              - --sub-path=
              - --folder=dataset
              - --group=65532
              command:
              - trainyard-initializer
              - prepare
              - --claim=/claim
              image: trainyard.dev/trainyard:dev
              name: prepare-workspace
              resources:
                requests:
                  cpu: 100m
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  add:
                  - CHOWN
                  - DAC_OVERRIDE
                  - FOWNER
                  - SETGID
                  - SETUID
                  drop:
                  - ALL
                readOnlyRootFilesystem: true
                runAsNonRoot: false
                runAsUser: 0
                seccompProfile:
                  type: RuntimeDefault
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /claim
                name: workspace
            restartPolicy: Never
            securityContext:
              fsGroup: 65532
              fsGroupChangePolicy: OnRootMismatch
              runAsNonRoot: true
              runAsUser: 65532
              seccompProfile:
                type: RuntimeDefault
            volumes:
            - name: workspace
              persistentVolumeClaim:
                claimName: in-place-workspace
  - dependsOn:
    - name: dataset-initializer
      status: Complete
    groupName: default
    name: node
    replicas: 1
    template:
      metadata:
        labels:
          trainyard.dev/attempt: "1"
          trainyard.dev/trainjob-ancestor-step: trainer
          trainyard.dev/trainjob-name: in-place
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        backoffLimit: 2147483647
        backoffLimitPerIndex: 2147483647
        completionMode: Indexed
        completions: 2
        parallelism: 2
        podReplacementPolicy: TerminatingOrFailed
        template:
          metadata:
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
              karpenter.sh/do-not-disrupt: "true"
              kubectl.kubernetes.io/default-container: node
              kueue.x-k8s.io/workload: trainjob-in-place-JOB-HASH
            labels:
              kueue.x-k8s.io/cluster-queue-name: NAMESPACE
              kueue.x-k8s.io/local-queue-name: team
              kueue.x-k8s.io/podset: node
              trainyard.dev/attempt: "1"
              trainyard.dev/trainjob-name: in-place
              trainyard.dev/trainjob-uid: JOB-UID
          spec:
            containers:
            - command:
              - /run/trainyard/trainyard-agent
              - run
              - --controller=AGENTS-ADDRESS
              - --controller-certificate=AGENTS-CERTIFICATE
              - --keep-user-base
              - --log-folder=/workspace/logs/in-place
              - --log-name=node-$(TRAININGJOB_REPLICA_INDEX)
              - --log-bytes=5368709
              - --packages=/trainyard-packages
              - --in-place
              - --shared-memory=/dev/shm
              - --fence-file=/workspace/logs/in-place/.NAMESPACE.node-$(TRAININGJOB_REPLICA_INDEX).fence
              - --fence-order=1799092466.1.$(TRAININGJOB_REPLICA_RESTARTCOUNT)
              - --
              - python3
              - -c
              - import os, sys; os.environ["PYTHONPATH"] = ":".join(filter(None, ["/etc/trainyard/python",
                os.getenv("PYTHONPATH")])); os.environ.setdefault("PYTHONUSERBASE",
                "/etc/trainyard/python"); os.environ.setdefault("PYTHON_EXEC", "/etc/trainyard/python/worker-python.sh");
                os.execvp(sys.argv[1], sys.argv[1:])
              - torchrun
              - train.py
              env:
              - name: TRAININGJOB_NAME
                value: in-place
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
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['trainyard.dev/restart-count']
              - name: TRAININGJOB_SERVICE
                value: in-place-node-0-$(TRAININGJOB_REPLICA_INDEX).in-place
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
                value: in-place-node-0-0.in-place
              - name: PET_MASTER_PORT
                value: "29500"
              - name: PET_RDZV_CONF
                value: timeout=86400
              - name: MASTER_ADDR
                value: in-place-node-0-0.in-place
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
              - name: TRAININGJOB_HEARTBEAT
                value: /run/trainyard/heartbeat
              - name: TRAININGJOB_AWAITS_START
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.annotations['trainyard.dev/awaits-start']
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
              - mountPath: /settings
                name: trainyard-mount-8bafd638
                readOnly: true
              - mountPath: /workspace
                name: workspace
              - mountPath: /workspace/output
                name: workspace
                subPath: output
              - mountPath: /etc/trainyard/python
                name: trainyard-python
                readOnly: true
              - mountPath: /run/trainyard
                name: trainyard-agent
              - mountPath: /trainyard-code
                name: trainyard-code
              - mountPath: /trainyard-packages
                name: trainyard-packages
              - mountPath: /run/trainyard-token
                name: trainyard-agent-token
                readOnly: true
              - mountPath: /etc/hosts
                name: trainyard-agent
                subPath: hosts
            initContainers:
            - command:
              - trainyard-agent
              - install
              - /run/trainyard
              env:
              - name: TRAININGJOB_PORTS
                value: "29500"
              image: trainyard.dev/trainyard:dev
              imagePullPolicy: IfNotPresent
              name: trainyard-agent
              resources:
                requests:
                  cpu: "1"
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                  - ALL
                readOnlyRootFilesystem: true
                seccompProfile:
                  type: RuntimeDefault
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /run/trainyard
                name: trainyard-agent
            - args:
              - --sub-path=
              - --folder=output
              - --group=65532
              command:
              - trainyard-initializer
              - prepare
              - --claim=/claim
              env:
              - name: TRAININGJOB_PORTS
                value: "29500"
              image: trainyard.dev/trainyard:dev
              name: prepare-workspace
              resources:
                requests:
                  cpu: "1"
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  add:
                  - CHOWN
                  - DAC_OVERRIDE
                  - FOWNER
                  - SETGID
                  - SETUID
                  drop:
                  - ALL
                readOnlyRootFilesystem: true
                runAsNonRoot: false
                runAsUser: 0
                seccompProfile:
                  type: RuntimeDefault
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /claim
                name: workspace
            - command:
              - /run/trainyard/trainyard-agent
              - prepare-code
              - --parts=/run/trainyard-code-parts
              - --requirements=requirements.txt
              env:
              - name: TRAININGJOB_PORTS
                value: "29500"
              image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
              name: prepare-code
              resources:
                requests:
                  cpu: "1"
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
              - mountPath: /dev/shm
                name: shm
              - mountPath: /settings
                name: trainyard-mount-8bafd638
                readOnly: true
              - mountPath: /workspace
                name: workspace
              - mountPath: /workspace/output
                name: workspace
                subPath: output
              - mountPath: /etc/trainyard/python
                name: trainyard-python
                readOnly: true
              - mountPath: /run/trainyard
                name: trainyard-agent
              - mountPath: /trainyard-code
                name: trainyard-code
              - mountPath: /trainyard-packages
                name: trainyard-packages
              - mountPath: /run/trainyard-code-parts
                name: trainyard-code-parts
                readOnly: true
            restartPolicy: Never
            schedulingGates:
            - name: trainyard.dev/start
            securityContext:
              fsGroup: 65532
              fsGroupChangePolicy: OnRootMismatch
            volumes:
            - emptyDir:
                medium: Memory
              name: shm
            - configMap:
                name: settings
              name: trainyard-mount-8bafd638
            - name: workspace
              persistentVolumeClaim:
                claimName: in-place-workspace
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
                name: in-place-torch-python
              name: trainyard-python
            - emptyDir: {}
              name: trainyard-agent
            - emptyDir: {}
              name: trainyard-code
            - emptyDir: {}
              name: trainyard-packages
            - name: trainyard-code-parts
              projected:
                sources:
                - secret:
                    items:
                    - key: part
                      path: "0"
                    name: code
            - name: trainyard-agent-token
              projected:
                sources:
                - serviceAccountToken:
                    audience: trainyard.dev/agent
                    expirationSeconds: 172800
                    path: token
  startupPolicy:
    startupPolicyOrder: AnyOrder
  successPolicy:
    operator: All
status:
  replicatedJobsStatus:
  - active: 1
    failed: 0
    name: node
    ready: 1
    succeeded: 0
    suspended: 0
  - active: 0
    failed: 0
    name: dataset-initializer
    ready: 0
    succeeded: 1
    suspended: 0
  restarts: 0
