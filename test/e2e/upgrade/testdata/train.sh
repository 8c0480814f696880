#!/bin/sh
# Trains until a file in /tmp tells it to crash, to hang or to finish.
echo "start $TRAININGJOB_REPLICA_RESTARTCOUNT"
if [ -d /workspace ]; then
  mkdir -p /workspace/output
  echo "start $TRAININGJOB_REPLICA_RESTARTCOUNT" >>"/workspace/output/$TRAININGJOB_REPLICA_INDEX.txt" || exit 1
fi
trap 'while [ -e /tmp/linger ]; do sleep 1; done; exit 143' TERM
until [ -e /tmp/finish ]; do
  if [ -e /tmp/crash ]; then
    rm /tmp/crash
    echo "told to crash" >&2
    exit 3
  fi
  [ -e /tmp/hang ] || true >"${TRAININGJOB_HEARTBEAT:-/dev/null}"
  sleep 1
done
