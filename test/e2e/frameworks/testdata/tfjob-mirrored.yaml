apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: mirrored}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          volumes: [{name: scripts, configMap: {name: mirrored-scripts}}]
          containers:
          - name: tensorflow
            image: tensorflow/tensorflow:2.20.0
            volumeMounts: [{name: scripts, mountPath: /scripts}]
            command: [python, /scripts/train.py]
            ports: [{name: tfjob-port, containerPort: 3333}]
