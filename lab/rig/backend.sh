# shellcheck shell=bash
# The rig: real Kubernetes and real Pulsar on a Debian machine that has root but no container engine.
PULSAR_REPOSITORY=lab.local/pulsar
CLUSTER=$LAB/rig/cluster

lab_up() {
  "$CLUSTER" install
  local image
  image=$("$LAB/rig/image" pulsar "$PULSAR_REPOSITORY" "$PULSAR_VERSION")
  "$CLUSTER" up
  "$CLUSTER" load "$image"
}

lab_operator() {
  local image
  image=$("$LAB/rig/image" operator "$OPERATOR_IMAGE")
  "$CLUSTER" load "$image"
}

lab_run() { exec "$CLUSTER" run "$@"; }

lab_power() { "$CLUSTER" power "$@"; }

lab_stall() {
  # shellcheck disable=SC2016
  nsenter -t "$(cat "$(dirname "$1")/pid")" -m bash -ec 'mountpoint -q "$1"; trap "fsfreeze -u $1 2>/dev/null || true" EXIT
    for _ in $(seq "$3"); do fsfreeze -f "$1"; sleep "$2"; fsfreeze -u "$1"; done' - "$@"
}

lab_down() { "$CLUSTER" down; }
