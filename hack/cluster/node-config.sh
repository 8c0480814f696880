# shellcheck shell=bash
# The configuration files of a real node.

# configure_node NUMBER
configure_node() {
  local dir=$STATE/node-$1
  mkdir -p "$dir"/{cni,lib,log,sysctl}

  cat >"$dir/cni/pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "ipam": {
  "type": "host-local", "routes": [{"dst": "0.0.0.0/0"}],
  "ranges": [[{"subnet": "10.88.0.0/16", "gateway": "$BRIDGE_IP", "rangeStart": "10.88.$1.1", "rangeEnd": "10.88.$1.254"}]]
}}]}
JSON

  # Every container sees the host's programs and the environments, read-only, so images stay tiny.
  # Its default capabilities are CRI-O's, which are fewer than containerd's.
  ctr oci spec | jq --arg tools "$TOOLS" 'del(.process.rlimits) |
    .process.capabilities[] -= ["CAP_AUDIT_WRITE", "CAP_MKNOD", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SYS_CHROOT"] |
    .mounts += [("/usr", $tools) | {type: "bind", source: ., destination: ., options: ["rbind", "ro"]}]' >"$dir/container.json"

  cat >"$dir/containerd.toml" <<TOML
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  # Probing for these would load kernel modules.
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$BASE_IMAGE"
disable_apparmor = true
disable_cgroup = $([[ -s $STATE/cgroups-v1 ]] && echo false || echo true)
restrict_oom_score_adj = true
cni = {bin_dir = "$TOOLS/node/lib/cni", conf_dir = "$dir/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "$dir/container.json"
TOML

  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
nodeLeaseDurationSeconds: $(node_lease_seconds)
clusterDNS: [$BRIDGE_IP]
clusterDomain: cluster.local
resolvConf: ""
# All nodes share one address, on a network that nothing outside the cluster can reach.
address: $BRIDGE_IP
port: $((11000 + $1))
healthzPort: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The machine is not the kubelet's to manage: no CPU limits, no node-pressure eviction, no clean-up of images.
# With no cgroups for pods, the code that resizes them panics when one is force-deleted.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
cgroupsPerQOS: false
cpuCFSQuota: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
YAML

  echo "$BRIDGE_IP" >"$dir/address"
  zone_of "$1" >"$dir/zone"
}
