# shellcheck shell=bash
# The cgroups of real nodes. They lie under the caller's, in subtrees that "down" removes.
#
# $STATE/cgroup names the cgroup v2 subtree, which tells when a node's processes have ended. Where the machine has its
# memory controller on cgroup v1, $STATE/cgroups-v1 lists "CONTROLLERS FOLDER" for each v1 subtree, and containers are
# held to their memory limits. On cgroup v2 that would take a change to the caller's own cgroup, so they are not.

create_cgroups() {
  local mount parent controllers
  mount=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || die "real nodes need a mounted cgroup2 file system"
  parent=$mount$(sed -n 's/^0:://p' /proc/self/cgroup)
  mktemp -d "${parent%/}/trainyard-XXXXXX" >"$STATE/cgroup"

  grep -q '^[0-9]*:memory:' /proc/self/cgroup || return 0
  while IFS=: read -r _ controllers parent; do
    # containerd notices an out-of-memory kill only if it finds every hierarchy.
    [[ -n $controllers ]] || continue
    mount=$(findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET)
    parent=$(mktemp -d "$mount${parent%/}/trainyard-XXXXXX")
    echo "$controllers $parent" >>"$STATE/cgroups-v1"
    inherit_cpus "$parent"
  done </proc/self/cgroup
}

# A new v1 cpuset is empty, and takes no process. A new CPU cgroup weighs only as much as one thread beside it.
inherit_cpus() {
  local setting
  for setting in cpuset.cpus cpuset.mems; do
    [[ ! -e $1/$setting ]] || cat "$1/../$setting" >"$1/$setting"
  done
  [[ ! -e $1/cpu.shares ]] || echo 4096 >"$1/cpu.shares"
}

subtrees() {
  cat "$STATE/cgroup"
  [[ ! -f $STATE/cgroups-v1 ]] || cut -d' ' -f2- "$STATE/cgroups-v1"
}

# Creates the cgroups of node NAME, and prints them.
create_node_cgroups() {
  local subtree
  subtrees | while read -r subtree; do
    mkdir -p "$subtree/$1"
    inherit_cpus "$subtree/$1"
    echo "$subtree/$1"
  done
}

# Waits until node NAME, or with "." every node, has no process left, and removes its cgroups.
remove_cgroups() {
  local deadline=$((SECONDS + 60)) subtree
  [[ -f $STATE/cgroup ]] || return 0
  subtree=$(<"$STATE/cgroup")
  until [[ ! -d $subtree/$1 ]] || grep -qx 'populated 0' "$subtree/$1/cgroup.events"; do
    ((SECONDS < deadline)) || die "processes are still running in $subtree/$1"
    sleep 0.02
  done
  subtrees | while read -r subtree; do
    [[ ! -d $subtree/$1 ]] || find "$(realpath "$subtree/$1")" -depth -type d -exec rmdir {} +
  done
}
