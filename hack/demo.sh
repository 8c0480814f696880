#!/usr/bin/env bash
# Runs examples/torch on a throw-away cluster, and shows its phases and its loss as they happen.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

TRAINYARD_CLUSTER=$(mktemp -d -t trainyard-demo-XXXXXX)
export TRAINYARD_CLUSTER KUBECONFIG=$TRAINYARD_CLUSTER/kubeconfig KUBECACHEDIR=$TRAINYARD_CLUSTER/kubectl-cache
watcher='' follower=''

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

# What happens once the pods run.
follow_real() { exec kubectl logs --follow --tail=-1 --selector batch.kubernetes.io/job-completion-index=0; }
follow_simulated() { exec kubectl annotate pods --all test.trainyard.dev/run-for=3s >/dev/null; }

# Prints each new phase or message, and returns when the job has ended.
watch_job() {
  local phase message last='' updates
  exec {updates}< <(exec kubectl get trainjob digits --watch -o 'jsonpath={.status.phase} {.status.message}{"\n"}')
  watcher=$!
  while read -r -t 600 -u "$updates" phase message; do
    [[ -n $phase && "$phase $message" != "$last" ]] || continue
    last="$phase $message"
    [[ $phase != Succeeded || -z $follower ]] || wait "$follower"
    echo "==> $phase${message:+: $message}"
    case $phase in
      Running) [[ -n $follower ]] || { "follow_$kind" & follower=$!; } ;;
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
show kubectl apply -k examples/torch
watch_job
show kubectl get pods -o custom-columns=NAME:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName
show kubectl get trainjobs
[[ $kind == real ]] || say "These pods were simulated, so nothing was trained. To train for real: sudo env \"PATH=\$PATH\" make demo"
