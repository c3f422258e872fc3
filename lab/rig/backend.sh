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

lab_down() { "$CLUSTER" down; }
