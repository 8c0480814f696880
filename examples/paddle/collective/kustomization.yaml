# kubectl apply -k examples/paddle/collective
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- trainjob.yaml
configMapGenerator:
- name: paddle-scripts
  files: [train.py]
  # Kustomize doesn't know where a TrainJob names a ConfigMap, so the name must stay as it is.
  options: {disableNameSuffixHash: true}
