# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options, and an environment its images.
# The images of a real cluster. Each is a skeleton whose PATH leads to folders that the node mounts into it.

BASE_IMAGE=test.trainyard.dev/base:1
# The same, for tests of an image that says USER.
USER_IMAGE=test.trainyard.dev/user-1000:1
TRAINYARD_IMAGE=trainyard.dev/trainyard:dev

# Prints the name under which a kubelet looks for image NAME.
full_image_name() {
  local name=$1
  [[ $name == */* ]] || name=library/$name
  [[ ${name%%/*} == *[.:]* ]] || name=docker.io/$name
  [[ ${name##*/} == *:* ]] || name+=:latest
  echo "$name"
}

prepare_image() { :; }

# [image_user=UID] [image_env=NAME=VALUE] write_image FILE PATH IMAGE...
write_image() {
  local work=$STATE/images/$1 path=$2 name names=() layer
  for name in "${@:3}"; do names+=("$(full_image_name "$name")"); done
  mkdir -p "$work"/root/{etc,root,tmp,usr}
  chmod 1777 "$work/root/tmp"
  for name in bin lib lib64 sbin; do ln -s "usr/$name" "$work/root/$name"; done
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/tmp:/usr/sbin/nologin >"$work/root/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: >"$work/root/etc/group"
  # A pod's sandbox gets no mounts, so it needs a program of its own to idle in.
  cp "$TOOLS/node/bin/busybox" "$work/root/busybox"
  prepare_image "$work/root"
  tar -C "$work/root" -cf "$work/layer.tar" .
  layer=$(sha256sum <"$work/layer.tar")
  jq -n --arg layer "sha256:${layer%% *}" --arg path "PATH=$path" --arg user "${image_user:-}" --arg env "${image_env:-}" \
    --arg arch "$(dpkg --print-architecture)" '{
    os: "linux", architecture: $arch, rootfs: {type: "layers", diff_ids: [$layer]},
    config: {User: $user, Env: ([$path, $env] - [""]), Cmd: ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep 1000d & wait"]}
  }' >"$work/config.json"
  jq -n '[{Config: "config.json", Layers: ["layer.tar"], RepoTags: $ARGS.positional}]' --args "${names[@]}" >"$work/manifest.json"
  tar -C "$work" -cf "$work.tar" manifest.json config.json layer.tar
}

write_images() {
  local name
  write_image base /usr/bin:/usr/sbin "$BASE_IMAGE"
  image_user=1000 write_image user /usr/bin:/usr/sbin "$USER_IMAGE"
  (
    # shellcheck disable=SC2329 # write_image calls it.
    prepare_image() {
      copy_program trainyard-initializer "$1/opt/bin"
      copy_program trainyard-agent "$1/opt/bin"
    }
    image_user=65532 write_image trainyard /opt/bin "$TRAINYARD_IMAGE"
  )
  for name in "${environments[@]}"; do
    (
      # shellcheck source=/dev/null
      source "$ROOT/hack/environments/$name.sh"
      # Many training images have a PYTHONPATH, which a job must not lose.
      image_env=PYTHONPATH=/app write_image "$name" "$(realpath "$TOOLS/$name")/bin:/opt/bin:/usr/bin:/usr/sbin" "${images[@]}"
    )
  done
}

import_image() {
  local node
  [[ -f $1 ]] || die "$1 is not a file"
  for node in "$STATE"/node-*; do
    ! running "${node##*/}" || on_node "${node##*/}" ctr --namespace k8s.io images import - <"$1"
  done
}
