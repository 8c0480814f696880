apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: paddle
spec:
  runtimeRef: {name: paddle-elastic}
  # Every regrouping resumes from the checkpoint that is kept here.
  workspace: {size: 1Gi}
  runPolicy:
    elastic: {policy: Manual, minNodes: 2, maxNodes: 3}
  trainer:
    command:
    - sh
    - -ec
    - |
      python -c 'import etcd3' 2>/dev/null || pip install --quiet etcd3==0.12.0
      exec python -m paddle.distributed.launch /scripts/train.py "$@"
    - sh
    args: [--steps=600, --step-seconds=0.1]
