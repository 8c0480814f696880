# shellcheck shell=bash
# A cluster's processes and ports. $STATE/run/NAME holds a process's id and start time: ids alone get reused.

# Prints when process PID started, or fails if it has ended.
start_time() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# Prints the id of the process that RECORD describes, or fails if it has ended.
live_pid() {
  local pid started
  { read -r pid started <"$1"; } 2>/dev/null && [[ $(start_time "$pid") == "$started" ]] && echo "$pid"
}

pid_of() { live_pid "$STATE/run/$1"; }
running() { pid_of "$1" >/dev/null; }

# spawn NAME COMMAND...
# The process records itself before it runs COMMAND, so none can start once stop_all has taken the folder away.
spawn() {
  local name=$1 record=$STATE/run/$1
  shift
  [[ $name =~ ^[a-z0-9-]+$ ]] || die "\"$name\" is no process name: use small letters, digits and dashes"
  ! running "$name" || die "$name is already running"
  rm -f "$record"
  # shellcheck disable=SC2016 # The new shell expands these.
  setsid --fork bash -c 'echo "$$ $(cut -d" " -f22 /proc/$$/stat)" >"$0" && exec "$@"' "$record" "$@" \
    </dev/null &>>"$STATE/log/$name.log"
  local deadline=$((SECONDS + 30))
  until [[ -s $record ]]; do
    [[ -d $STATE/run && $SECONDS -lt $deadline ]] || die "could not start $name"
    sleep 0.01
  done
}

# Sets "enter" to the prefix that puts a command on the cluster's network. A simulated cluster is on the host's.
find_network() {
  enter=()
  [[ $(<"$STATE/kind") == simulated ]] || enter=(nsenter --target "$(pid_of network)" --net)
}
inside() { local enter && find_network && "${enter[@]}" "$@"; }
spawn_inside() { local enter && find_network && spawn "$1" "${enter[@]}" "${@:2}"; }

# await NAME COMMAND...
# Retries COMMAND until it succeeds, and gives up at once if process NAME ends.
await() {
  local name=$1 deadline=$((SECONDS + 180)) output
  shift
  until output=$("$@" 2>&1); do
    if ! running "$name" || ((SECONDS > deadline)); then
      tail -n 20 "$STATE/log/$name.log" >&2
      die "gave up on $name, whose log ends as above, while waiting for: $* ($output)"
    fi
    sleep 0.2
  done
}

# end_process RECORD SIGNAL
end_process() {
  local pid deadline=$((SECONDS + 60))
  pid=$(live_pid "$1") || return 0
  # Each process leads a group of its own, which holds its children.
  kill -s "$2" -- "-$pid" || ! live_pid "$1" >/dev/null
  # A process looks ended while its other threads still hold its ports.
  while live_pid "$1" >/dev/null || (($(threads "$pid") > 1)); do
    ((SECONDS < deadline)) || die "${1##*/} (process $pid) is still running a minute after SIG$2"
    sleep 0.02
  done
}

threads() { local tasks=("/proc/$1"/task/*) && echo "${#tasks[@]}"; }

stop() { end_process "$STATE/run/$1" "${2:-KILL}"; }

stop_all() {
  local record
  [[ ! -d $STATE/run ]] || mv -T "$STATE/run" "$STATE/stopping"
  for record in "$STATE"/stopping/*; do end_process "$record" KILL; done
}

# Prints the port that this cluster uses for NAME, choosing a free one the first time.
# It lies below the ports of hostNetwork jobs and of outgoing connections, and a link in the cache keeps other clusters off it.
port() {
  local port
  mkdir -p "$TRAINYARD_CACHE/ports"
  until [[ -s $STATE/ports/$1 ]]; do
    [[ -d $STATE/ports ]] || die "the cluster in $STATE has gone down"
    port=$((20000 + RANDOM % 8000))
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 && continue
    if ln -sT "$STATE" "$TRAINYARD_CACHE/ports/$port" 2>/dev/null; then
      echo "$port" >"$STATE/ports/$1"
    else
      [[ -L $TRAINYARD_CACHE/ports/$port ]] || die "can't write to $TRAINYARD_CACHE/ports"
    fi
  done
  cat "$STATE/ports/$1"
}

# Also frees the ports of clusters whose folder has gone, as after a reboot.
release_ports() {
  local file
  for file in "$STATE"/ports/*; do rm -f "$TRAINYARD_CACHE/ports/$(<"$file")"; done
  for file in "$TRAINYARD_CACHE"/ports/*; do [[ ! -L $file || -e $file ]] || rm -f "$file"; done
}

# ready NAME [SCHEME]
# Succeeds if the health endpoint on the port called NAME says that its program is ready.
ready() {
  inside curl --fail --silent --show-error --max-time 5 --noproxy '*' --cacert "$STATE/tls.crt" "${2:-http}://127.0.0.1:$(port "$1")/readyz"
}
