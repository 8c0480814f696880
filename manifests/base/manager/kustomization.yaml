apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- agents.yaml
- deployment.yaml
- disruption-budget.yaml
- metrics.yaml
configurations:
- kustomizeconfig.yaml
