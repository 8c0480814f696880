# Optional, and applied on its own: it needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- scraper.yaml
- service-monitor.yaml
- alerts.yaml
configMapGenerator:
- name: trainyard-dashboard
  namespace: trainyard-system
  files: [trainyard.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
