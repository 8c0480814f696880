apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: wide-deep}
spec:
  enableDynamicWorker: true
  runPolicy:
    suspend: true
    schedulingPolicy: {scheduleTimeoutSeconds: 120}
  tfReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers: [{name: tensorflow, image: example.com/wide-deep:1}]
    PS: {replicas: 2, restartPolicy: OnFailure, template: *pod}
    Worker: {replicas: 4, template: *pod}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: mirrored}
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: tensorflow
            image: example.com/mirrored:1
            ports: [{name: tfjob-port, containerPort: 3333}]
