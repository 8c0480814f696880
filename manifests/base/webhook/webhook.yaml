# By default the webhook fails open: while it is down, jobs are accepted, and the controller reports their faults in status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: trainyard
webhooks:
- name: validate.trainyard.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig:
    service: {name: trainyard-webhook, namespace: trainyard-system, path: /validate}
  rules:
  - apiGroups: [trainyard.dev]
    apiVersions: [v1alpha1]
    operations: [CREATE, UPDATE]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
# Refuses the Jobs and pods of an attempt that has just been stopped. It sees no others.
- name: children.trainyard.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service: {name: trainyard-webhook, namespace: trainyard-system, path: /validate-child}
  objectSelector:
    matchExpressions:
    - {key: trainyard.dev/attempt, operator: Exists}
  rules:
  - apiGroups: [batch]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [jobs]
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
---
apiVersion: v1
kind: Service
metadata:
  name: trainyard-webhook
  namespace: trainyard-system
spec:
  selector:
    app.kubernetes.io/name: trainyard
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
# The controller fills it, and renews the certificate before it expires.
apiVersion: v1
kind: Secret
metadata:
  name: trainyard-webhook-cert
  namespace: trainyard-system
