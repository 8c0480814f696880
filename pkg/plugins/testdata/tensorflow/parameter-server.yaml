job:
  runtimeRef: {name: tensorflow-parameter-server}
  trainer: {image: example.com/train:1, command: [python, train.py], numNodes: 2}
  roles: [{name: evaluator, replicas: 1}]
