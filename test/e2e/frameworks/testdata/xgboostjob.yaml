apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: trees}
spec:
  xgbReplicaSpecs:
    Master:
      template: &pod
        spec:
          volumes: [{name: scripts, configMap: {name: xgboost-scripts}}]
          containers:
          - name: xgboost
            image: python:3.12
            volumeMounts: [{name: scripts, mountPath: /scripts}]
            command:
            - env
            - DMLC_TASK_ID=$(RANK)
            - DMLC_NUM_WORKER=$(WORLD_SIZE)
            - DMLC_TRACKER_URI=$(MASTER_ADDR)
            - DMLC_TRACKER_PORT=$(MASTER_PORT)
            - python
            - /scripts/train.py
    Worker: {replicas: 2, template: *pod}
