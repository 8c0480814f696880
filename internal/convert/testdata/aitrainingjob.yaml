apiVersion: elasticdeeplearning.ai/v1
kind: AITrainingJob
metadata:
  name: clicks
  labels: {team: ads}
spec:
  restartingExitCode: "137, 128,143"
  completePolicy: Any
  timeLimit: 3600
  schedulerName: default-scheduler
  priority: high
  frameworkType: paddle
  replicaSpecs:
    pserver:
      replicas: 2
      completePolicy: None
      restartPolicy: OnNodeFail
      restartScope: Replica
      template:
        spec:
          containers:
          - name: aitj-server
            image: example.com/clicks:1
            ports: [{name: aitj-rpc, containerPort: 7000}, {name: metrics, containerPort: 9090}]
    trainer:
      replicas: 3
      maxReplicas: 6
      failPolicy: Rank0
      restartPolicy: ExitCode
      restartScope: Pod
      restartLimit: 2
      template:
        spec:
          hostNetwork: true
          containers:
          - name: aitj-trainer
            image: example.com/clicks:1
            args: [--servers=$(PSERVER_HOSTS), "--title=Größe, café"]
            ports: [{name: aitj-rpc, containerPort: 7001}]
