apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: llm
  labels: {trainer.kubeflow.org/framework: torch}
  finalizers: [trainer.kubeflow.org/resource-in-use]
spec:
  mlPolicy:
    torch: {numProcPerNode: auto}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata:
            labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
          spec:
            template:
              spec:
                containers: [{name: node, image: example.com/llm:1}]
---
# As `kubectl get -o yaml` prints a job that Kueue has admitted.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: tune
  uid: 0b6f1c1e-52f5-4f0e-9d57-6f1f4f0f8a11
  resourceVersion: "812"
  labels: {kueue.x-k8s.io/queue-name: team-a}
spec:
  suspend: true
  managedBy: trainer.kubeflow.org/trainjob-controller
  runtimeRef: {apiGroup: trainer.kubeflow.org, kind: TrainingRuntime, name: llm}
  labels: {project: tuning}
  trainer:
    numNodes: 2
    numProcPerNode: "4"
    command: [echo, trainer.kubeflow.org/stays]
  podTemplateOverrides:
  - targetJobs: [{name: node}]
    spec: {serviceAccountName: tuner}
  runtimePatches:
  - manager: kueue.x-k8s.io/manager
status:
  conditions: [{type: Suspended, status: "False"}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: on-shipped}
spec:
  managedBy: kueue.x-k8s.io/multikueue
  runtimeRef: {name: torch-distributed}
---
# Its name is one of Trainyard's, and a script selects its Jobs by the old label.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: mpi-distributed}
spec:
  mlPolicy: {mpi: {}}
  template:
    metadata: {name: unused}
    spec:
      activeDeadlineSeconds: 3600
      network: {enableDNSHostnames: false, publishNotReadyAddresses: false}
      startupPolicy: {startupPolicyOrder: InOrder}
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      volumeClaimPolicies:
      - templates: [{metadata: {name: scratch}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      replicatedJobs:
      - name: launcher
        template:
          metadata:
            labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
          spec:
            completionMode: NonIndexed
            template:
              spec:
                containers:
                - name: node
                  image: example.com/mpi:1
                  command: [kubectl, get, jobs, -l, trainer.kubeflow.org/trainjob-ancestor-step=trainer]
                  volumeMounts: [{name: scratch, mountPath: /scratch}]
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: example.com/mpi:1, command: [sshd]}]}}}}
---
# As Kueue left a job of Trainer 2.1.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: ring
  annotations: {kueue.x-k8s.io/trainjob-override-idx: "0"}
spec:
  runtimeRef: {name: mpi-distributed}
  podTemplateOverrides:
  - targetJobs: [{name: node}]
    spec: {nodeSelector: {flavor: spot}}
