#!/usr/bin/env bash
# The first process of a real node, started in the node's new namespaces. The node lives as long as it does.
#
#   node-init.sh NODE
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../lib.sh"

(($$ == 1)) || die "only hack/cluster.sh may start this script: it would mount over the machine's own folders"
cd "$STATE/$1"
busybox hostname "$1"

# The kubelet would look for the machine's own cgroup mounts, were they only covered. This namespace's mounts are still private.
umount --recursive /sys/fs/cgroup

# What a node keeps on disk survives a power cut, and /run does not.
mount --make-rshared /
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /sys/fs/cgroup
if [[ -s $STATE/cgroups-v1 ]]; then
  while read -r controllers _; do
    mount --mkdir -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done <"$STATE/cgroups-v1"
else
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi

# The kubelet sets these for the whole machine, so it is given plain files in their place.
for setting in /proc/sys/kernel/{panic,panic_on_oops,keys/root_maxbytes,keys/root_maxkeys} /proc/sys/vm/{overcommit_memory,panic_on_oom}; do
  [[ -e $setting ]] || continue
  cat "$setting" >"sysctl/${setting##*/}"
  mount --bind "sysctl/${setting##*/}" "$setting"
done

containerd --config containerd.toml &>>"$STATE/log/$1-containerd.log" &
until [[ -S /run/containerd/containerd.sock ]]; do
  kill -0 $! || die "containerd ended: $(tail -n 5 "$STATE/log/$1-containerd.log")"
  sleep 0.1
done
for image in "$STATE"/images/*.tar; do ctr --namespace k8s.io images import "$image"; done

kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$(<address)" --node-labels "topology.kubernetes.io/zone=$(<zone)" &
touch booted
wait -n
