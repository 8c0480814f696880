# Each training pod's agent dials this name. Only the leader listens, so the Service is headless: an agent gets
# every replica's address, and tries them in turn.
apiVersion: v1
kind: Service
metadata:
  name: trainyard-agents
  namespace: trainyard-system
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: trainyard
  ports:
  - {name: tls-agents, port: 9444, appProtocol: tls}
