apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  creationTimestamp: "2027-01-04T19:54:14Z"
  generation: 1
  labels:
    kueue.x-k8s.io/queue-name: later
  name: queued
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
  conditions:
  - lastTransitionTime: "2027-01-04T19:54:14Z"
    message: 'Waiting in queue later: LocalQueue later doesn''t exist'
    observedGeneration: 1
    reason: Inadmissible
    status: "False"
    type: Admitted
  desiredNodes: 2
  message: 'Waiting in queue later: LocalQueue later doesn''t exist'
  nodes: 0
  nodesSummary: 0/2
  observedGeneration: 1
  phase: Queued
  queue: later
  reason: Inadmissible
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
  selector: jobset.sigs.k8s.io/replicatedjob-name=node,trainyard.dev/trainjob-name=queued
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
    trainyard.dev/input: f23fc2cd161ffe2d
    trainyard.dev/output: 41265e4e9da372ba
  creationTimestamp: "2027-01-04T19:54:14Z"
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  generation: 1
  labels:
    kueue.x-k8s.io/job-uid: JOB-UID
    trainyard.dev/trainjob-name: queued
    trainyard.dev/trainjob-uid: JOB-UID
  name: trainjob-queued-JOB-HASH
  namespace: NAMESPACE
  ownerReferences:
  - apiVersion: trainyard.dev/v1alpha1
    controller: true
    kind: TrainJob
    name: queued
    uid: JOB-UID
  uid: 1ffa0a0a-4461-40ec-a070-cd9b34ac13f2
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
          trainyard.dev/trainjob-name: queued
          trainyard.dev/trainjob-uid: JOB-UID
      spec:
        containers:
        - env:
          - name: TRAININGJOB_NAME
            value: queued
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
            value: queued-node-0-$(TRAININGJOB_REPLICA_INDEX).queued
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
            value: queued-node-0-0.queued
          - name: PET_MASTER_PORT
            value: "29500"
          - name: PET_RDZV_CONF
            value: timeout=86400
          - name: MASTER_ADDR
            value: queued-node-0-0.queued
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
            name: queued-torch-python
          name: trainyard-python
        - emptyDir: {}
          name: trainyard-image
    topologyRequest:
      podIndexLabel: batch.kubernetes.io/job-completion-index
      subGroupCount: 1
      subGroupIndexLabel: jobset.sigs.k8s.io/job-index
  priority: 0
  queueName: later
status: {}
