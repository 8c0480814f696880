apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainyard-controller
  namespace: trainyard-system
  labels:
    app.kubernetes.io/name: trainyard
spec:
  # Both serve the webhook. The one that holds the lease runs the jobs, and serves their agents.
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: trainyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trainyard
    spec:
      serviceAccountName: trainyard-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      # The standby is of use only if it outlives the leader's node.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: trainyard
      containers:
      - name: controller
        image: trainyard.dev/trainyard:dev
        imagePullPolicy: IfNotPresent
        command: [trainyard-controller]
        args:
        - --namespace=$(POD_NAMESPACE)
        - --initializer-image=$(INITIALIZER_IMAGE)
        - --metrics-bind-address=:8443
        env:
        - name: INITIALIZER_IMAGE
          value: trainyard.dev/trainyard:dev
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: webhook, containerPort: 9443}
        - {name: agents, containerPort: 9444}
        - {name: metrics, containerPort: 8443}
        - {name: health, containerPort: 8081}
        # Ready means that the webhook completes a TLS handshake.
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 20
          timeoutSeconds: 5
        # The webhook goes on answering until the API server has learnt that the pod is leaving.
        lifecycle:
          preStop:
            sleep: {seconds: 3}
        # Memory grows with the cluster, so any limit would be wrong for someone.
        resources:
          requests: {cpu: 100m, memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: tmp
        emptyDir: {}
