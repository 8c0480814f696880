apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: sharded}
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          volumes: [{name: scripts, configMap: {name: jax-scripts}}]
          containers:
          - name: jax
            image: nvcr.io/nvidia/jax:25.10-py3
            volumeMounts: [{name: scripts, mountPath: /scripts}]
            command:
            - env
            - JAX_PROCESS_ID=$(PROCESS_ID)
            - JAX_NUM_PROCESSES=$(NUM_PROCESSES)
            - JAX_COORDINATOR_ADDRESS=$(COORDINATOR_ADDRESS):$(COORDINATOR_PORT)
            - python
            - /scripts/train.py
