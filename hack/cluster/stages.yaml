# How kwok plays the kubelet. A pod starts at once and runs until a test patches its status or it is deleted.
# Each of these, as a pod's label or annotation, changes that:
#
#   test.trainyard.dev/hold-start   the pod stays Pending while this is set
#   test.trainyard.dev/hold-stop    once deleted, the pod stays Terminating while this is set
#   test.trainyard.dev/run-for      the pod succeeds after this long, such as "5s"
#
# Each patch names the pod's resourceVersion, so it can't overwrite a status that a test wrote meanwhile.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-start}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - jq: {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        conditions:
        {{ range NodeConditions }}
        - type: {{ Quote .type }}
          status: {{ Quote .status }}
          reason: {{ Quote .reason }}
          message: {{ Quote .message }}
          lastHeartbeatTime: {{ Quote Now }}
          lastTransitionTime: {{ Quote Now }}
        {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-start}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Pending]}
    - jq: {key: '(.metadata.labels + .metadata.annotations)["test.trainyard.dev/hold-start"]', operator: DoesNotExist}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Quote Now }}
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
        status:
          phase: Running
          startTime: {{ $now }}
          podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
          conditions:
          - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
          - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }}}
          - {type: Ready, status: "True", lastTransitionTime: {{ $now }}}
          initContainerStatuses:
          {{ range .spec.initContainers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: true
            {{ if .restartPolicy }}
            started: true
            state: {running: {startedAt: {{ $now }}}}
            {{ else }}
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
            {{ end }}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
          - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: {{ $now }}}}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-succeed}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Running]}
    - jq: {key: &run-for '(.metadata.labels + .metadata.annotations)["test.trainyard.dev/run-for"]', operator: Exists}
  delay:
    durationFrom:
      jq: {expression: *run-for}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Quote Now }}
        {{ $start := Quote .status.startTime }}
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
        status:
          phase: Succeeded
          conditions:
          - {type: ContainersReady, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }}}
          - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }}}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $start }}, finishedAt: {{ $now }}}}
          {{ end }}
---
# A kubelet gives a deleted pod a final phase before it lets it go, and the Job controller waits for that.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: Exists}
    - jq: {key: .status.phase, operator: NotIn, values: [Succeeded, Failed]}
    - jq: {key: '(.metadata.labels + .metadata.annotations)["test.trainyard.dev/hold-stop"]', operator: DoesNotExist}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Quote Now }}
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
        status:
          phase: Failed
          conditions:
          - {type: ContainersReady, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }}}
          - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }}}
          containerStatuses:
          {{ range .status.containerStatuses }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            {{ if .state.running }}
            state: {terminated: {exitCode: 143, reason: Error, startedAt: {{ or .state.running.startedAt Now | Quote }}, finishedAt: {{ $now }}}}
            {{ else }}
            state: {{ YAML .state 3 }}
            {{ end }}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-remove}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: Exists}
    - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
    - jq: {key: '(.metadata.labels + .metadata.annotations)["test.trainyard.dev/hold-stop"]', operator: DoesNotExist}
  steps:
  - delete: true
