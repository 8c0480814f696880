apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  userGroups: ["system:serviceaccounts:trainyard-system", "system:serviceaccounts:kubeflow-system"]
- level: None
