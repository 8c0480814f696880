# shellcheck shell=bash
# The released gang schedulers, beside the default one, under the names that their Helm charts give them.

start_coscheduling() {
  apply -f "$TOOLS/coscheduling-crds/manifests/scheduling.x-k8s.io_podgroups.yaml"
  await apiserver kubectl get podgroups.scheduling.x-k8s.io
  jq -n --arg kubeconfig "$KUBECONFIG" '{
    apiVersion: "kubescheduler.config.k8s.io/v1", kind: "KubeSchedulerConfiguration",
    leaderElection: {leaderElect: false}, clientConnection: {kubeconfig: $kubeconfig},
    profiles: [{schedulerName: "scheduler-plugins-scheduler", plugins: {
      multiPoint: {enabled: [{name: "Coscheduling"}]}, queueSort: {enabled: [{name: "Coscheduling"}], disabled: [{name: "*"}]}
    }}]
  }' >"$STATE/coscheduling.json"
  spawn_inside coscheduling coscheduling --config "$STATE/coscheduling.json" --secure-port 0
}

start_volcano() {
  apply -f "$TOOLS/volcano-crds/manifests"
  await apiserver kubectl get podgroups.scheduling.volcano.sh,queues.scheduling.volcano.sh
  mkdir -p "$STATE/volcano"
  # What Volcano's Helm chart sets, and the action preempt, which it leaves out.
  jq -n '{actions: "enqueue, allocate, preempt, backfill", tiers: [
    {plugins: [{name: "priority"}, {name: "gang", enablePreemptable: false}, {name: "conformance"}]},
    {plugins: [{name: "overcommit"}, {name: "drf", enablePreemptable: false}, {name: ("predicates", "proportion", "nodeorder", "binpack")}]}
  ]}' >"$STATE/volcano/scheduler.conf"
  # Volcano takes every provisioner for a CSI driver, and places a new claim's pod only where a CSINode lists that. None does here.
  local provisioners
  provisioners=$(kubectl get storageclasses -o json | jq -r '[.items[].provisioner] | join(",")')
  spawn_inside volcano env "DEBUG_SOCKET_DIR=$STATE/volcano" volcano --kubeconfig "$KUBECONFIG" --leader-elect=false \
    --scheduler-conf "$STATE/volcano/scheduler.conf" --ignored-provisioners "$provisioners"
  # The scheduler creates this queue. Volcano's controller, which doesn't run here, would open it.
  await volcano kubectl patch queues.scheduling.volcano.sh default --subresource status --type merge --patch '{"status": {"state": "Open"}}'
}

start_gang_schedulers() {
  "$ROOT/hack/tools.sh" gang-schedulers coscheduling-crds volcano-crds
  stop coscheduling
  stop volcano
  start_coscheduling
  start_volcano
}
