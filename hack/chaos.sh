#!/usr/bin/env bash
# Runs the chaos stories, with 200 jobs and a new cluster for each seed.
#
#   hack/chaos.sh SEED...
#
# A seed is a number. With "h" after it, such as 7h, the API server restarts every 40 s. A seed that fails doesn't stop the others,
# and its cluster's logs go to a folder of its own under $TRAINYARD_LOGS, if that is set.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

(($# > 0)) || usage
for seed; do
  [[ $seed =~ ^[0-9]+h?$ ]] || die "\"$seed\" is no seed: write a number, with \"h\" after it for the harsh variant"
done

trap 'exit 130' INT
results=() failed=()
for seed; do
  flags=(--jobs=200 "--chaos-seed=$((10#${seed%h}))")
  [[ $seed != *h ]] || flags+=(--harsh)
  began=$SECONDS result=passed
  TRAINYARD_LOGS=${TRAINYARD_LOGS:+$TRAINYARD_LOGS/seed-$seed} go run -C "$ROOT" github.com/onsi/ginkgo/v2/ginkgo -v --timeout=3h \
    --label-filter=stories ./test/integration/chaos -- "${flags[@]}" || { result=FAILED && failed+=("$seed"); }
  results+=("seed $seed $result after $((SECONDS - began)) s")
done
printf '%s\n' "${results[@]}"
((${#failed[@]} == 0)) || die "to run these again: make test-chaos-stories SEEDS='${failed[*]}'"
