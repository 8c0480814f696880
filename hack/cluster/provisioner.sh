#!/usr/bin/env bash
# Serves two StorageClasses that behave as a cloud's do. A volume is a folder under $STATE/volumes, which belongs to root
# and has the mode 0755. The folders stay until the cluster goes down.
#
#   provisioner.sh DEFAULT_CLASS
#
#   disk    ReadWriteOnce. It is made for the first pod that needs it, and stays in that pod's zone. The kubelet applies fsGroup to it.
#   shared  Any access mode, on every node. The kubelet skips fsGroup, as it does for NFS and Lustre.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../lib.sh"

# Trainyard knows a disk by its provisioner, so this one has the name of a real one.
jq -n --arg default "$1" '
  {metadata: {name: "disk"}, provisioner: "pd.csi.storage.gke.io", volumeBindingMode: "WaitForFirstConsumer"},
  {metadata: {name: "shared"}, provisioner: "test.trainyard.dev/shared"}
  | .metadata.annotations["storageclass.kubernetes.io/is-default-class"] = (.metadata.name == $default | tostring)
  | . + {apiVersion: "storage.k8s.io/v1", kind: "StorageClass"}' | kubectl apply -f -

# Prints a line for each claim that is due a volume: its class, UID, the node that the scheduler has chosen, and the claim itself.
claims_to_serve() {
  kubectl get persistentvolumeclaims --all-namespaces --watch -o json | jq --unbuffered -r '
    .metadata.annotations["volume.kubernetes.io/selected-node"] as $node | .spec.storageClassName as $class |
    select(.spec.volumeName == null and ($class == "shared" or $class == "disk" and $node)) | "\($class) \(.metadata.uid) \($node) \(tojson)"'
}

# create_volume CLAIM FOLDER [ZONE]
create_volume() {
  jq --arg folder "$2" --arg zone "${3:-}" '{
    apiVersion: "v1", kind: "PersistentVolume", metadata: {name: "pvc-\(.metadata.uid)"},
    spec: ({
      storageClassName: .spec.storageClassName, accessModes: .spec.accessModes, capacity: {storage: .spec.resources.requests.storage},
      claimRef: (.metadata | {namespace, name, uid})
    } + if $zone == "" then {hostPath: {path: $folder}} else {local: {path: $folder}, nodeAffinity: {required: {nodeSelectorTerms: [
      {matchExpressions: [{key: "topology.kubernetes.io/zone", operator: "In", values: [$zone]}]}
    ]}}} end)
  }' <<<"$1" | kubectl create --raw /api/v1/persistentvolumes -f -
}

refuse_access_mode() {
  jq '{
    apiVersion: "v1", kind: "Event", metadata: {namespace: .metadata.namespace, generateName: "\(.metadata.name)."},
    involvedObject: ({apiVersion, kind} + (.metadata | {namespace, name, uid})),
    type: "Warning", reason: "ProvisioningFailed", message: "a disk can be attached to only one node"
  }' <<<"$1" | kubectl create -f -
}

provision() {
  local class uid node claim folder zone
  while read -r class uid node claim; do
    folder=$STATE/volumes/pvc-$uid zone=''
    [[ ! -d $folder ]] || continue
    if [[ $class == disk ]]; then
      if jq -e '.spec.accessModes | any(endswith("Many"))' <<<"$claim"; then
        refuse_access_mode "$claim" || return 1
        continue
      fi
      zone=$(kubectl get node "$node" -o 'jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}') || continue
    fi
    mkdir -m 755 "$folder"
    create_volume "$claim" "$folder" "$zone" || { rmdir "$folder" && return 1; }
  done
}

# A watch ends now and then, and a new one lists every claim again.
while :; do
  provision < <(claims_to_serve) || say "could not create a volume; trying again"
  sleep 1
done
