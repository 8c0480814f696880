apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: collective}
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          volumes: [{name: scripts, configMap: {name: paddle-scripts}}]
          containers:
          - name: paddle
            image: paddlepaddle/paddle:3.3.0
            volumeMounts: [{name: scripts, mountPath: /scripts}]
            command: [python, -m, paddle.distributed.launch, /scripts/train.py]
