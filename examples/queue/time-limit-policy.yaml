# Caps every job at four hours to start and two days to run, in the namespaces that are labelled
# example.com/time-limit: capped. The time limit counts only from when all pods have started. Without the other
# cap, a job with one pod that can't be placed would hold the GPUs of the rest for ever.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trainjob-time-limit
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [trainyard.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [trainjobs]
  variables:
  - {name: runCap, expression: "172800"}
  - {name: startCap, expression: "14400"}
  - {name: run, expression: "object.spec.?runPolicy.?timeLimitSeconds"}
  - {name: start, expression: "object.spec.?runPolicy.?startTimeoutSeconds"}
  # A job that is older than the policy can still be suspended, resized and deleted.
  - {name: runUnchanged, expression: "oldObject != null && oldObject.spec.?runPolicy.?timeLimitSeconds == variables.run"}
  - {name: startUnchanged, expression: "oldObject != null && oldObject.spec.?runPolicy.?startTimeoutSeconds == variables.start"}
  validations:
  - expression: variables.runUnchanged || variables.run.hasValue() && variables.run.value() <= variables.runCap
    messageExpression: "'spec.runPolicy.timeLimitSeconds: set it to at most ' + string(variables.runCap)"
  - expression: variables.startUnchanged || variables.start.hasValue() && variables.start.value() <= variables.startCap
    messageExpression: "'spec.runPolicy.startTimeoutSeconds: set it to at most ' + string(variables.startCap)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trainjob-time-limit
spec:
  policyName: trainjob-time-limit
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {example.com/time-limit: capped}
---
# A pod that ignores SIGTERM trains on for its whole grace period, past any limit or eviction. That period can come from
# the job, a patch or the runtime, so this caps it on the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trainjob-grace-period
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: trainyard.dev/trainjob-name, operator: Exists}]
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
  validations:
  - expression: object.spec.terminationGracePeriodSeconds <= 1800
    message: "terminationGracePeriodSeconds: set it to at most 1800"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trainjob-grace-period
spec:
  policyName: trainjob-grace-period
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {example.com/time-limit: capped}
