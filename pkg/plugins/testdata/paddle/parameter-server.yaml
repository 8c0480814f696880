job:
  runtimeRef: {name: paddle-parameter-server}
  trainer: {image: example.com/train:1, command: [python, train.py], numNodes: 3}
  roles: [{name: pserver, replicas: 2}]
