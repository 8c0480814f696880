apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {group: trainer.kubeflow.org/v1alpha1}
---
apiVersion: kubeflow.org/v1
kind: MXJob
metadata: {name: ring}
spec: {jobMode: MXTrain}
---
apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata: {name: done-before}
spec:
  runtimeRef: {name: torch-distributed}
