# Teaches Argo CD the health of a TrainJob:
#   kubectl patch configmap argocd-cm --namespace argocd --type merge --patch-file argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.trainyard.dev_TrainJob: |
    local status = obj.status
    if status == nil or status.phase == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for Trainyard to look at the job"}
    end

    local byPhase = {
      Succeeded = "Healthy", Suspended = "Suspended",
      Failed = "Degraded", Timeout = "Degraded", Preempted = "Degraded", NodeFail = "Degraded",
    }
    local health = byPhase[status.phase] or "Progressing"
    local annotations = obj.metadata.annotations or {}
    local trains = (status.phase == "Running" or status.phase == "Scaling") and status.reason ~= "Stalled"
    if trains and annotations["trainyard.dev/healthy-when"] == "Running" then
      health = "Healthy"
    elseif status.phase == "Pending" and status.reason == "InvalidSpec" then
      -- Waiting won't mend that.
      health = "Degraded"
    end
    return {status = health, message = status.phase .. ": " .. (status.message or "")}
