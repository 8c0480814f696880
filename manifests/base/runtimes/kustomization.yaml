apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- deepspeed-distributed.yaml
- jax-distributed.yaml
- mpi-distributed.yaml
- paddle-distributed.yaml
- paddle-elastic.yaml
- paddle-parameter-server.yaml
- tensorflow-distributed.yaml
- tensorflow-parameter-server.yaml
- torch-distributed.yaml
- xgboost-distributed.yaml
