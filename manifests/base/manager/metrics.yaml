apiVersion: v1
kind: Service
metadata:
  name: trainyard-metrics
  namespace: trainyard-system
  labels:
    app.kubernetes.io/name: trainyard
spec:
  selector:
    app.kubernetes.io/name: trainyard
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
