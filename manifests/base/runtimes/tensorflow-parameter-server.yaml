# TensorFlow's ParameterServerStrategy. Every role runs the job's command. Only the chief exits, so it decides.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: tensorflow-parameter-server
  labels:
    trainyard.dev/framework: tensorflow
spec:
  mlPolicy:
    numNodes: 1
    tensorflow: {}
  roles:
  - name: chief
    useTrainer: true
  - name: ps
    useTrainer: true
    completePolicy: None
    # A server never exits by itself and ignores SIGTERM, so every stop would take the full 30 s.
    terminationGracePeriodSeconds: 2
  - name: worker
    completePolicy: None
    terminationGracePeriodSeconds: 2
    # The chief gives a lost worker's steps to the others, and takes its replacement back.
    restart: {scope: Pod}
    failPolicy: All
  - name: evaluator
    replicas: 0
    useTrainer: true
    completePolicy: None
    restart: {scope: Pod}
    failPolicy: None
  template:
    spec:
      replicatedJobs:
      - name: chief
        template:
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
      - name: ps
        template:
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
      - name: evaluator
        template:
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
