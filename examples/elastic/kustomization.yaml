# kubectl apply -k examples/elastic
# kubectl get trainjob digits --watch
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../torch
patches:
- path: elastic.yaml
