# A runtime with no framework: a server that never exits, and workers that decide the outcome.
apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata:
  name: server-and-workers
spec:
  mlPolicy: {numNodes: 2}
  roles:
  - {name: server, completePolicy: None}
  - {name: worker, restart: {scope: Pod}}
  template:
    spec:
      replicatedJobs:
      - name: server
        template:
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: python:3.12
                  command: [python, -m, http.server, "8000"]
                  ports: [{containerPort: 8000}]
      - name: worker
        template:
          metadata:
            labels: {trainyard.dev/trainjob-ancestor-step: trainer}
          spec:
            template:
              spec:
                containers:
                - {name: node, image: "python:3.12"}
