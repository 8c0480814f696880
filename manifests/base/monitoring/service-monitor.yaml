apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: trainyard
  namespace: trainyard-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trainyard
  endpoints:
  - port: metrics
    scheme: https
    tlsConfig: {insecureSkipVerify: true}
    authorization:
      credentials: {name: trainyard-scraper, key: token}
