#!/usr/bin/env bash
# Runs examples/torch on a throw-away cluster, kills a worker in mid-run, and shows the job's phases and its loss as they happen.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

TRAINYARD_CLUSTER=$(mktemp -d -t trainyard-demo-XXXXXX)
export TRAINYARD_CLUSTER KUBECONFIG=$TRAINYARD_CLUSTER/kubeconfig KUBECACHEDIR=$TRAINYARD_CLUSTER/kubectl-cache
watcher='' follower='' starts=0

clean_up() {
  trap '' INT
  kill "$watcher" "$follower" 2>/dev/null || true
  "$ROOT/hack/cluster.sh" down
  rm -df "$TRAINYARD_CLUSTER"
  say "Removed the cluster."
}
trap clean_up EXIT

show() {
  echo "\$ $*"
  "$@"
}

pod_of() { kubectl get pods --selector "batch.kubernetes.io/job-completion-index=$1" -o 'jsonpath={.items[0].metadata.name}'; }

# A restart in place keeps the pod, so one log tells the whole story. PyTorch's account of its lost peer would fill the screen.
follow_log() { exec grep --line-buffered -E 'step=|accuracy=|^--- Trainyard' < <(exec kubectl logs --follow "$(pod_of 0)"); }

# Kills rank 1 at step 100, with the process id from its first line.
kill_worker() {
  local pod line pid=''
  pod=$(pod_of 1)
  while read -r line; do
    [[ ! $line =~ pid=([0-9]+) ]] || pid=${BASH_REMATCH[1]}
    [[ $line != step=100\ * ]] || break
  done < <(exec kubectl logs --follow "$pod")
  kill $! 2>/dev/null || true
  [[ -n $pid ]] || die "pod $pod has started no worker"
  echo "\$ kubectl exec $pod -- kill -KILL $pid"
  kubectl exec --quiet "$pod" -- sh -c "kill -KILL $pid"
}

# A simulated pod has no process to kill, so this writes what a kubelet would report of one.
fail_pod() {
  local pod
  pod=$(pod_of 1)
  say "Marking pod $pod as killed. It has no agent to restart it in place, so the job gets new pods."
  kubectl patch pod "$pod" --subresource=status --patch '{"status": {"phase": "Failed", "containerStatuses": [{
    "name": "node", "state": {"terminated": {"exitCode": 137, "reason": "Error", "finishedAt": "'"$(date -u +%FT%TZ)"'"}}}]}}' >/dev/null
}

# What happens each time that the job turns Running.
on_running() {
  case $kind,$((++starts)) in
    real,1)
      follow_log &
      follower=$!
      kill_worker
      ;;
    simulated,1) fail_pod ;;
    simulated,*) kubectl annotate pods --all --overwrite test.trainyard.dev/run-for=3s >/dev/null ;;
  esac
}

# Prints each new phase or message, and returns when the job has ended.
watch_job() {
  local phase message before last='' updates
  exec {updates}< <(exec kubectl get trainjob digits --watch -o 'jsonpath={.status.phase} {.status.message}{"\n"}')
  watcher=$!
  while read -r -t 600 -u "$updates" phase message; do
    [[ -n $phase && "$phase $message" != "$last" ]] || continue
    before=${last%% *} last="$phase $message"
    [[ $phase != Succeeded || -z $follower ]] || wait "$follower"
    echo "==> $phase${message:+: $message}"
    case $phase in
      Running) [[ $before == Running ]] || on_running ;;
      Succeeded) return ;;
      Failed | Timeout | Preempted | NodeFail) die "the job did not succeed" ;;
    esac
  done
  tail -n 20 "$TRAINYARD_CLUSTER/log/controller.log" >&2
  die "the job stopped making progress; the controller's log ends as above"
}

cd "$ROOT"
hack/playground.sh --owner $$
kind=$(hack/cluster.sh status)
say "Building the command line"
go build -o "$TRAINYARD_CLUSTER/bin/" ./cmd/trainyard
PATH=$TRAINYARD_CLUSTER/bin:$PATH
show kubectl apply -k examples/torch
watch_job
show trainyard status digits
((starts > 1)) || die "the job ended before its worker was killed"
[[ $kind == real ]] || say "These pods were simulated, so nothing was trained. To train for real: sudo env \"PATH=\$PATH\" make demo"
