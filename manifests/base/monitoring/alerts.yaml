# Without the Prometheus Operator, the contents of spec are a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: trainyard
  namespace: trainyard-system
spec:
  groups:
  - name: trainyard
    rules:
    - alert: TrainyardHasNoLeader
      expr: absent(trainyard_jobs)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No Trainyard controller leads, or none can be scraped.
        description: Pods go on running, but no job starts, restarts or ends. Read the log of the Deployment trainyard-controller.
    - alert: TrainyardIsBehind
      expr: histogram_quantile(0.9, sum by (le) (rate(workqueue_queue_duration_seconds_bucket{controller="trainjob"}[10m]))) > 10
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Jobs wait more than 10 seconds for the controller's attention.
        description: Check the controller's CPU and the API server's latency, or raise --workers.
    - alert: TrainyardJobIsNotStarting
      expr: max by (phase) (trainyard_longest_wait_seconds{phase=~"Pending|Creating"}) > 3600
      labels: {severity: warning}
      annotations:
        summary: A job that is {{ $labels.phase }} has waited over an hour to run.
        description: "`kubectl get trainjobs -A -o wide` shows which, and what it waits for."
    - alert: TrainyardJobIsNotRecovering
      expr: max(trainyard_longest_wait_seconds{phase="Restarting"}) > 900
      labels: {severity: warning}
      annotations:
        summary: A job has been Restarting for over 15 minutes.
        description: "`kubectl get trainjobs -A -o wide` shows which, and what it waits for."
    - alert: TrainyardIsLosingNodes
      expr: sum(increase(trainyard_job_restarts_total{cause="Node"}[1h])) > 5
      labels: {severity: warning}
      annotations:
        summary: Lost nodes caused more than five restarts in an hour.
        description: Each job's status.failures names the nodes.
    # An outage keeps a job waiting for three minutes at most, which is too short for someone to see the alert.
    - alert: TrainyardSeesNodeOutage
      expr: max(max_over_time(trainyard_jobs_in_node_outage[15m])) > 0
      labels: {severity: critical}
      annotations:
        summary: Most nodes became unreachable at once, and jobs had pods on them.
        description: Check the control plane and its network. Three minutes into an outage, Trainyard gives those pods up and restarts their jobs.
    - alert: TrainyardJobIsNotEnding
      expr: max(trainyard_longest_wait_seconds{phase="Terminating"}) > 900
      labels: {severity: warning}
      annotations:
        summary: A job's pods have been stopping for over 15 minutes, and it still holds its nodes and its quota.
        description: "`kubectl get trainjobs -A -o wide` shows which, and which pods it waits for."
    - alert: TrainyardJobIsStalled
      expr: max(trainyard_jobs_stalled) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A job holds its nodes, and shows no sign of life.
        description: "`kubectl get trainjobs -A -o wide` shows which, and `trainyard stacks` where its processes wait."
    - alert: TrainyardJobKeepsBeingDisrupted
      expr: max(trainyard_most_disruptions) > 4
      labels: {severity: warning}
      annotations:
        summary: One job has lost pods to evictions, preemptions or deletions five times in an hour.
        description: No restart limit ends that. The job's status.failures, or its Workload, says what took its pods.
