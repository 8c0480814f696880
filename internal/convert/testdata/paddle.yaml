apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: collective}
spec:
  elasticPolicy: {minReplicas: 1}
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - {name: paddle, image: example.com/ernie:1, command: [python, -m, paddle.distributed.launch, train.py]}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: servers}
spec:
  paddleReplicaSpecs:
    Master:
      replicas: 2
      restartPolicy: Never
      template: &pod
        spec:
          containers:
          - {name: paddle, image: example.com/ctr:1, command: [python, -m, paddle.distributed.launch, train.py]}
    Worker: {replicas: 3, restartPolicy: Never, template: *pod}
