apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: servers}
spec:
  tfReplicaSpecs:
    Chief:
      template: &pod
        spec:
          volumes: [{name: scripts, configMap: {name: tensorflow-ps-scripts}}]
          containers:
          - name: tensorflow
            image: tensorflow/tensorflow:2.20.0
            volumeMounts: [{name: scripts, mountPath: /scripts}]
            command: [python, /scripts/train.py, --result=/tmp/weights.npy]
    PS: {template: *pod}
    Worker: {template: *pod}
