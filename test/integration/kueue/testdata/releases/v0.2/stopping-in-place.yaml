apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:33Z"
  generation: 1
  name: stopping-in-place
  namespace: NAMESPACE
  uid: JOB-UID
spec:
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
status:
  attempt:
    agentImage: trainyard.dev/trainyard:dev
    inPlace: true
    initialNodes: 2
    number: 1
    policies: {}
    restartsInPlace: 1
    startTime: "2027-01-04T19:54:33Z"
    state: Live
  clock:
    activeSince: "2027-01-04T19:54:33Z"
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:33Z"
    message: The job is in no queue and no gang
    observedGeneration: 1
    reason: NoQueue
    status: "True"
    type: Admitted
  - lastTransitionTime: "2027-01-04T19:54:35Z"
    message: ""
    observedGeneration: 1
    reason: Restarting
    status: "False"
    type: Running
  - lastTransitionTime: "2027-01-04T19:54:35Z"
    message: The agent of every running pod is connected
    observedGeneration: 1
    reason: Connected
    status: "True"
    type: AgentsConnected
  desiredNodes: 2
  message: 'KeyError: ''input_idz''. Rank 3 in pod node[1] on Node node-1 exited with
    code 1. Waiting for the programs to stop'
  nodes: 0
  nodesSummary: 0/2
  observedGeneration: 1
  phase: Restarting
  reason: Stopping
  restarts: 0
  roles:
  - active: 0
    desired: 2
    failed: 0
    ledger:
      restart:
        beginTime: "2027-01-04T19:54:35.332727Z"
        number: 1
        reason: Failure
        scope: All
        state: Stopping
      seen: 0-1
      suspect:
        cause: Process
        error: 'KeyError: ''input_idz'''
        exitCode: 1
        index: 1
        message: |-
          Traceback (most recent call last):
          KeyError: 'input_idz'
        node: node-1
        pod: stopping-in-place-node-0-1-nc6hz
        rank: 3
        reason: Error
        role: node
        startTime: "2027-01-04T19:54:33Z"
        time: "2027-01-04T19:54:35Z"
    name: node
    pending: 0
    restarting: 2
    restarts: 0
    scheduled: 0
    succeeded: 0
  runtimeRevision: torch-distributed-85a8ad2d6667e5df
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=stopping-in-place
  startRunningTime: "2027-01-04T19:54:33Z"
  startTime: "2027-01-04T19:54:33Z"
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
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  creationTimestamp: "2027-01-04T19:54:33Z"
  generation: 1
  labels:
    trainyard.dev/attempt: "1"
    trainyard.dev/trainjob-name: stopping-in-place
    trainyard.dev/trainjob-uid: JOB-UID
  name: stopping-in-place
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TrainJob
    name: stopping-in-place
    uid: JOB-UID
  uid: 9a647c61-b6e0-4888-8bc3-8906b39405a7
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
    subdomain: stopping-in-place
  replicatedJobs:
  - groupName: default
    name: node
    replicas: 1
    template:
      metadata:
        labels:
          trainyard.dev/attempt: "1"
          trainyard.dev/trainjob-ancestor-step: trainer
          trainyard.dev/trainjob-name: stopping-in-place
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
            labels:
              trainyard.dev/attempt: "1"
              trainyard.dev/trainjob-name: stopping-in-place
              trainyard.dev/trainjob-uid: JOB-UID
          spec:
            containers:
            - command:
              - /run/trainyard/trainyard-agent
              - run
              - --controller=AGENTS-ADDRESS
              - --controller-certificate=AGENTS-CERTIFICATE
              - --keep-user-base
              - --scratch-output=/workspace/output
              - --in-place
              - --shared-memory=/dev/shm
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
                value: stopping-in-place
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
                value: stopping-in-place-node-0-$(TRAININGJOB_REPLICA_INDEX).stopping-in-place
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
                value: stopping-in-place-node-0-0.stopping-in-place
              - name: PET_MASTER_PORT
                value: "29500"
              - name: PET_RDZV_CONF
                value: timeout=86400
              - name: MASTER_ADDR
                value: stopping-in-place-node-0-0.stopping-in-place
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
              - mountPath: /etc/trainyard/python
                name: trainyard-python
                readOnly: true
              - mountPath: /run/trainyard
                name: trainyard-agent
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
            restartPolicy: Never
            schedulingGates:
            - name: trainyard.dev/start
            volumes:
            - emptyDir:
                medium: Memory
              name: shm
            - configMap:
                name: settings
              name: trainyard-mount-8bafd638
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
                name: stopping-in-place-torch-python
              name: trainyard-python
            - emptyDir: {}
              name: trainyard-agent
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
  restarts: 0
