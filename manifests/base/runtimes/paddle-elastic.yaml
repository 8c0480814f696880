# Collective PaddlePaddle that regroups, through an etcd of the job's own, as nodes come and go.
# The job sets runPolicy.elastic, and its image needs the Python package etcd3.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: paddle-elastic
  labels:
    trainyard.dev/framework: paddle
spec:
  mlPolicy:
    numNodes: 1
    paddle: {}
  roles:
  - name: etcd
    completePolicy: None
  template:
    spec:
      replicatedJobs:
      - name: etcd
        template:
          spec:
            template:
              spec:
                containers:
                - name: etcd
                  image: registry.k8s.io/etcd:3.5.21-0
                  command:
                  - etcd
                  - --data-dir=/data/etcd
                  - --listen-client-urls=http://0.0.0.0:2379
                  - --advertise-client-urls=http://$(TRAININGJOB_SERVICE):2379
                  - --auto-compaction-retention=1
                  ports:
                  - containerPort: 2379
                  readinessProbe:
                    httpGet: {path: /health, port: 2379}
                    periodSeconds: 1
                  volumeMounts:
                  - {name: data, mountPath: /data}
                volumes:
                - name: data
                  emptyDir: {medium: Memory}
      - name: node
        dependsOn:
        - {name: etcd, status: Ready}
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: paddlepaddle/paddle:3.3.0
                  env:
                  # etcd3's generated code is too old for protobuf's native implementation.
                  - {name: PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION, value: python}
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
