# Keeps jobs from running as any ServiceAccount but the listed ones, in the namespaces that are labelled
# example.com/service-accounts: listed. It checks the pods, so it holds whether the job or its runtime names the account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trainjob-service-accounts
spec:
  matchConstraints:
    # Trainyard sets this label on every pod of a job, over any value that the job gives.
    objectSelector:
      matchExpressions: [{key: trainyard.dev/trainjob-name, operator: Exists}]
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
  - {name: allowed, expression: "['default', 'training']"}
  validations:
  - expression: object.spec.serviceAccountName in variables.allowed
    messageExpression: "'serviceAccountName: a TrainJob may run only as ' + variables.allowed.join(' or ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trainjob-service-accounts
spec:
  policyName: trainjob-service-accounts
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {example.com/service-accounts: listed}
