apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {group: trainer.kubeflow.org/v1alpha1}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: ring}
spec: {slotsPerWorker: 1}
---
apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata: {name: done-before}
spec:
  runtimeRef: {name: torch-distributed}
