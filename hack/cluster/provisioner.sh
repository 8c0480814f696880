#!/usr/bin/env bash
# Serves the default StorageClass. A volume is a folder under $STATE/volumes, which every node can reach,
# so it supports any access mode. The folders stay until the cluster goes down.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../lib.sh"

kubectl apply -f - <<'YAML'
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: shared
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: test.trainyard.dev/shared
YAML

volumes_for_new_claims() {
  kubectl get persistentvolumeclaims --all-namespaces --watch -o json | jq --unbuffered -c --arg volumes "$STATE/volumes" '
    select(.spec.storageClassName == "shared" and .spec.volumeName == null) | "pvc-\(.metadata.uid)" as $name | {
      apiVersion: "v1", kind: "PersistentVolume", metadata: {name: $name},
      spec: {
        storageClassName: "shared", accessModes: .spec.accessModes, capacity: {storage: .spec.resources.requests.storage},
        claimRef: (.metadata | {namespace, name, uid}), hostPath: {path: "\($volumes)/\($name)"}
      }
    }'
}

provision() {
  local volume folder
  while read -r volume; do
    folder=$(jq -r .spec.hostPath.path <<<"$volume")
    [[ ! -d $folder ]] || continue
    mkdir -m 777 "$folder"
    kubectl create --raw /api/v1/persistentvolumes -f - <<<"$volume" || { rmdir "$folder" && return 1; }
  done
}

# A watch ends now and then, and a new one lists every claim again.
while :; do
  provision < <(volumes_for_new_claims) || say "could not create a volume; trying again"
  sleep 1
done
