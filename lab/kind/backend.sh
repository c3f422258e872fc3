# shellcheck shell=bash
# kind, with the official Pulsar image.
PULSAR_REPOSITORY=apachepulsar/pulsar
NAME=pulsar-operator

install_tools() {
  local bin=$LAB_HOME/tools/bin os arch
  os=$(uname -s | tr '[:upper:]' '[:lower:]')
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  mkdir -p "$bin"
  command -v kind >/dev/null || curl -fsSLo "$bin/kind" "https://kind.sigs.k8s.io/dl/v0.30.0/kind-$os-$arch"
  command -v kubectl >/dev/null || curl -fsSLo "$bin/kubectl" "https://dl.k8s.io/release/v1.34.3/bin/$os/$arch/kubectl"
  command -v helm >/dev/null ||
    curl -fsSL "https://get.helm.sh/helm-v3.19.0-$os-$arch.tar.gz" | tar -xz -C "$bin" --strip-components 1 "$os-$arch/helm"
  chmod -R +x "$bin"
}

lab_up() {
  install_tools
  kind get clusters | grep -qx $NAME || kind create cluster --name $NAME --config "$LAB/kind/cluster.yaml" --wait 5m
  kind export kubeconfig --name $NAME
  for node in $(kind get nodes --name $NAME | grep worker); do
    echo "Pulling $PULSAR_REPOSITORY:$PULSAR_VERSION on $node"
    docker exec "$node" crictl pull "$PULSAR_REPOSITORY:$PULSAR_VERSION" >/dev/null
  done
}

lab_operator() {
  docker build --quiet --tag "$OPERATOR_IMAGE" "$LAB/.."
  kind load docker-image --name $NAME "$OPERATOR_IMAGE"
}

lab_run() { exec "$@"; }

lab_power() { if [ "$1" = on ]; then docker start "$2"; else docker kill "$2"; fi; }

lab_stall() { echo "kind's volumes share one file system, so none can be stalled alone." >&2; exit 1; }

lab_down() { ! command -v kind >/dev/null || kind delete cluster --name $NAME; }
