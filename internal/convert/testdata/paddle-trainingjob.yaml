apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata: {name: words}
spec:
  image: example.com/words:1
  port: 7000
  passes: 5
  fault_tolerant: true
  NodeSelector: {kubernetes.io/os: linux}
  volumes: [{name: data, hostPath: {path: /mnt/words}}]
  VolumeMounts: [{name: data, mountPath: /data}]
  master: {etcd-endpoint: "etcd:2379"}
  pserver: {min-instance: 2, max-instance: 4}
  trainer:
    entrypoint: python train.py
    workspace: /data/code
    min-instance: 2
    max-instance: 8
    resources:
      limits: {alpha.kubernetes.io/nvidia-gpu: 1}
