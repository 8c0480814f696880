# PaddlePaddle's Fleet with parameter servers. Both roles run the job's command, without the launcher.
# Servers hold the model and count their trainers, so any fault restarts all.
# The image is of Paddle 2, because the wheels of 3.3 are built without parameter servers.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: paddle-parameter-server
  labels:
    trainyard.dev/framework: paddle
spec:
  mlPolicy:
    numNodes: 1
    paddle: {}
  roles:
  - name: pserver
    useTrainer: true
    completePolicy: None
    # A server never exits by itself and ignores SIGTERM, so every stop would take the full 30 s.
    terminationGracePeriodSeconds: 2
  template:
    spec:
      replicatedJobs:
      - name: pserver
        template:
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: paddlepaddle/paddle:2.6.2
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
      - name: trainer
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: paddlepaddle/paddle:2.6.2
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
