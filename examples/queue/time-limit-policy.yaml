# Caps every job at two days, in the namespaces that are labelled example.com/time-limit: capped.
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
  - {name: cap, expression: "172800"}
  - {name: limit, expression: "object.spec.?runPolicy.?timeLimitSeconds"}
  # A job that is older than the policy can still be suspended, resized and deleted.
  - {name: unchanged, expression: "oldObject != null && oldObject.spec.?runPolicy.?timeLimitSeconds == variables.limit"}
  validations:
  - expression: variables.unchanged || variables.limit.hasValue() && variables.limit.value() <= variables.cap
    messageExpression: "'spec.runPolicy.timeLimitSeconds: set it to at most ' + string(variables.cap)"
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
