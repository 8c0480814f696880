apiVersion: elasticdeeplearning.ai/v1
kind: AITrainingJob
metadata:
  name: sums
spec:
  cleanPodPolicy: None
  replicaSpecs:
    pserver:
      template:
        spec:
          containers:
          - name: aitj-server
            image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
            ports: [{name: aitj-rpc, containerPort: 7000}]
            command: [python, -c]
            args:
            - |
              import os, socket
              server = socket.create_server(("", int(os.environ["TRAININGJOB_PORTS"])))
              peers = [server.accept()[0] for _ in range(int(os.environ["TRAINER_INSTANCES_NUM"]))]
              values = dict(peer.makefile().readline().split() for peer in peers)
              assert sorted(values) == os.environ["TRAINER_INSTANCES"].split(","), values
              print("heard from every one of TRAINER_INSTANCES")
              for peer in peers:
                  peer.sendall(b"%d\n" % sum(map(int, values.values())))
    trainer:
      replicas: 2
      template:
        spec:
          containers:
          - name: aitj-trainer
            image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
            command: [python, -c]
            args:
            - |
              import os, socket, time
              while True:
                  try:
                      server = socket.create_connection(tuple(os.environ["PSERVER_HOSTS"].split(":")))
                      break
                  except OSError:
                      time.sleep(0.3)
              value = int(os.environ["TRAININGJOB_REPLICA_INDEX"]) + 1
              server.sendall(f"{os.environ['TRAININGJOB_SERVICE']} {value}\n".encode())
              print("the server's total is", server.makefile().readline().strip())
