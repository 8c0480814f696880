# TensorFlow's MultiWorkerMirroredStrategy. Worker 0 acts as the chief.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: tensorflow-distributed
  labels:
    trainyard.dev/framework: tensorflow
spec:
  mlPolicy:
    numNodes: 1
    tensorflow: {}
  template:
    spec:
      replicatedJobs:
      - name: worker
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: tensorflow/tensorflow:2.20.0
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
