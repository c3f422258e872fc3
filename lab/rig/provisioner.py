"""Gives each claim of the rig's storage classes a node-local volume: an ext4 file system of the size asked for."""

import subprocess
import sys
from pathlib import Path

from kubernetes import client, config
from kubernetes.utils import parse_quantity

from lab.rig.watching import Object, events

PROVISIONER = "lab.local/ext4"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def provision(state: Path, claim: Object, node: str) -> None:
    meta, spec = claim["metadata"], claim["spec"]
    name, size = f"pvc-{meta['uid']}", spec["resources"]["requests"]["storage"]
    image, path = state / node / f"{name}.img", state / node / name
    if image.exists():
        return
    path.mkdir()
    with image.open("wb") as sparse:
        sparse.truncate(int(parse_quantity(size)))
    subprocess.run(["mkfs.ext4", "-q", "-E", "lazy_journal_init=1", image], check=True)
    node_pid = (state / node / "pid").read_text().strip()
    subprocess.run(["nsenter", "-t", node_pid, "-m", "mount", "-o", "loop,noinit_itable", image, path], check=True)
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    volume = {
        "capacity": {"storage": size},
        "accessModes": spec["accessModes"],
        "storageClassName": spec["storageClassName"],
        "local": {"path": str(path)},
        "claimRef": {key: meta[key] for key in ("name", "namespace", "uid")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    client.CoreV1Api().create_persistent_volume({"metadata": {"name": name}, "spec": volume})


def main(state: Path) -> None:
    config.load_kube_config()
    for name in ("standard", "nvme"):
        default = {"storageclass.kubernetes.io/is-default-class": str(name == "standard").lower()}
        metadata = {"name": name, "annotations": default}
        client.StorageV1Api().create_storage_class(
            {"metadata": metadata, "provisioner": PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}
        )
    for change, claim in events("pvc"):
        node = claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
        if change != "DELETED" and node and not claim["spec"].get("volumeName"):
            provision(state, claim, node)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
