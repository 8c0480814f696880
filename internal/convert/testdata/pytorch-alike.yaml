apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: resnet
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: team-a}
spec:
  nprocPerNode: "2"
  runPolicy:
    suspend: true
    backoffLimit: 3
    cleanPodPolicy: All
    ttlSecondsAfterFinished: 600
    activeDeadlineSeconds: 7200
    schedulingPolicy: {queue: research, priorityClass: high, minAvailable: 4}
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
          - name: pytorch
            image: example.com/resnet:1
            command: [torchrun, train.py]
            resources: {limits: {nvidia.com/gpu: 2}}
    Worker:
      replicas: 3
      template: *pod
