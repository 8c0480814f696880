# A Flux Kustomization that waits for its TrainJobs. Copy healthCheckExprs into your own.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: training
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./training
  interval: 10m
  prune: true
  wait: true
  # A job that takes longer leaves the Kustomization not Ready until a later try. It goes on training.
  timeout: 5m
  healthCheckExprs:
  # The first that holds decides. If none does, the job is in progress.
  - apiVersion: trainyard.dev/v1alpha1
    kind: TrainJob
    inProgress: status.?observedGeneration.orValue(0) != metadata.generation
    failed: >-
      status.phase in ['Failed', 'Timeout', 'Preempted', 'NodeFail'] ||
      status.phase == 'Pending' && status.?reason.orValue('') == 'InvalidSpec'
    current: >-
      status.phase == 'Succeeded' ||
      status.phase in ['Running', 'Scaling'] && status.?reason.orValue('') != 'Stalled' &&
      metadata.?annotations[?'trainyard.dev/healthy-when'].orValue('') == 'Running'
