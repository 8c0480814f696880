# kubectl apply -k examples/paddle/elastic
# kubectl scale trainjob paddle --replicas=3
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../collective
patches:
- path: elastic.yaml
