apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: bert}
spec:
  pytorchReplicaSpecs:
    Master:
      restartPolicy: Never
      template:
        spec:
          containers:
          - {name: board, image: example.com/board:1}
          - name: pytorch
            image: example.com/bert:1
            command: [python, train.py, --save]
            ports: [{name: pytorchjob-port, containerPort: 3456}]
    Worker:
      replicas: 2
      restartPolicy: Always
      template:
        spec:
          restartPolicy: OnFailure
          containers:
          - {name: pytorch, image: example.com/bert:1, command: [python, train.py]}
