apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: ring}
spec:
  slotsPerWorker: 4
  mpiImplementation: MPICH
  sshAuthMountPath: /home/mpiuser/.ssh
  runPolicy: {cleanPodPolicy: Running, backoffLimit: 3, ttlSecondsAfterFinished: 600}
  mpiReplicaSpecs:
    Launcher:
      template: {spec: {containers: [{name: launcher, image: "example.com/mpi:1", command: [mpirun, ./train]}]}}
    Worker:
      replicas: 2
      template: {spec: {containers: [{name: worker, image: "example.com/mpi:1", command: [/start-sshd.sh]}]}}
---
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata: {name: horovod}
spec:
  cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      template: {spec: {containers: [{name: mpi, image: "example.com/mpi:1", command: [mpirun, ./train]}]}}
    Worker:
      replicas: 2
      template: {spec: {containers: [{name: mpi, image: "example.com/mpi:1"}]}}
