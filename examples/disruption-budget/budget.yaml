# Lets a drain or an autoscaler evict a training pod of the job "elastic" only while two others are ready.
# For a job that needs all of its pods, set minAvailable to its number of nodes.
# Write a whole number: maxUnavailable and percentages need a scale subresource, which the pods' Job lacks.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: elastic
spec:
  minAvailable: 2
  selector:
    matchLabels:
      trainyard.dev/trainjob-name: elastic
      jobset.sigs.k8s.io/replicatedjob-name: node
