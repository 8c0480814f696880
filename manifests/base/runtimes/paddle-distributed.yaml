# Collective PaddlePaddle, through python -m paddle.distributed.launch.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: paddle-distributed
  labels:
    trainyard.dev/framework: paddle
spec:
  mlPolicy:
    numNodes: 1
    paddle: {}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: paddlepaddle/paddle:3.3.0
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
