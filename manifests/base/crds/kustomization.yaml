apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- trainyard.dev_clustertrainingruntimes.yaml
- trainyard.dev_trainingruntimes.yaml
- trainyard.dev_trainjobs.yaml
