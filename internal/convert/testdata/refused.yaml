apiVersion: kubeflow.org/v1beta2
kind: PyTorchJob
metadata: {name: too-old}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: roles}
spec:
  pytorchReplicaSpecs:
    Chief: {restartPolicy: Sometimes, replicas: -1}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: types}
spec:
  tfReplicaSpecs:
    Worker: {replicas: two}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: quantity}
spec:
  tfReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: tensorflow, resources: {limits: {memory: 4GB}}}]}}}
---
apiVersion: elasticdeeplearning.ai/v1
kind: AITrainingJob
metadata: {name: empty}
spec: {failPolicy: any}
---
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata: {name: brittle}
spec:
  trainer: {min-instance: 2, max-instance: 4}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: cached}
spec:
  runtimeRef: {name: torch-distributed}
  initializer: {dataset: {storageUri: "cache://schema/table"}}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: unquoted}
spec:
  paddleReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: paddle, env: [{name: A, value: a}, {name: EPOCHS, value: 3}]}]}}}
