apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {generateName: sweep-}
spec:
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 6
    maxRestarts: 20
    nProcPerNode: 4
    rdzvBackend: etcd
    rdzvHost: etcd.tools
    rdzvConf: [{key: join_timeout, value: "60"}]
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
  pytorchReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          containers:
          - {name: pytorch, image: example.com/sweep:1, command: [torchrun, train.py]}
