# Everything but the CRDs, which are applied first, from base/crds. The runtimes can't be applied before
# their CRD is served, and `kubectl delete -k` on this folder must not take every job with it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- base/rbac
- base/webhook
- base/manager
- base/runtimes
