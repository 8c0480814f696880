#!/usr/bin/env bash
# Takes the cluster down once process PID has ended, however it ended.
#
#   watchdog.sh PID
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../lib.sh"
source "$ROOT/hack/cluster/processes.sh"

if started=$(start_time "$1"); then
  while [[ $(start_time "$1") == "$started" ]]; do sleep 0.5; done
fi
# Without its record, "down" does not count this process among those to end.
rm "$STATE/run/watchdog"
exec "$ROOT/hack/cluster.sh" down
