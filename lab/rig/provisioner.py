"""Gives each claim of the rig's storage classes a node-local file system of the size asked for, and frees it again."""

import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from kubernetes import client, config
from kubernetes.utils import parse_quantity

from lab.rig.watching import Object, events

PROVISIONER = "lab.local/loop"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
# ext4 brings a lost+found, but growing it while it is mounted takes a capability that containers often lack.
EXT4, XFS = ["mkfs.ext4", "-q", "-E", "lazy_journal_init=1"], ["mkfs.xfs", "-q"]
CLASSES = {"standard": EXT4, "nvme": EXT4, "expandable": XFS}


@dataclass(frozen=True)
class Volume:
    claim: Object
    node: Path

    @property
    def name(self) -> str:
        return f"pvc-{self.claim['metadata']['uid']}"

    @property
    def size(self) -> str:
        return str(self.claim["spec"]["resources"]["requests"]["storage"])

    @property
    def path(self) -> Path:
        return self.node / self.name

    @property
    def image(self) -> Path:
        return self.path.with_suffix(".img")

    def _on_node(self, *command: str | Path) -> str:
        pid = (self.node / "pid").read_text().strip()
        return subprocess.check_output(["nsenter", "-t", pid, "-m", *command], text=True).strip()

    def _set_size(self) -> None:
        with self.image.open("ab") as sparse:
            sparse.truncate(int(parse_quantity(self.size)))

    def provision(self) -> None:
        meta, spec = self.claim["metadata"], self.claim["spec"]
        self.path.mkdir()
        self._set_size()
        command = CLASSES[spec["storageClassName"]]
        subprocess.run([*command, self.image], check=True)
        # Without discard, a deleted file would go on taking up this machine's disk.
        self._on_node("mount", "-o", "loop,discard" + ",noinit_itable" * (command is EXT4), self.image, self.path)
        # Through a second page cache, a volume's speed would follow how much memory this machine has touched.
        self._on_node("sh", "-c", 'losetup --direct-io=on "$(findmnt -no SOURCE "$0")" || true', self.path)
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [self.node.name]}
        volume = {
            "capacity": {"storage": self.size},
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "local": {"path": str(self.path)},
            "claimRef": {key: meta[key] for key in ("name", "namespace", "uid")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        client.CoreV1Api().create_persistent_volume({"metadata": {"name": self.name}, "spec": volume})

    def expand(self) -> None:
        self._set_size()
        self._on_node("losetup", "--set-capacity", self._on_node("findmnt", "-no", "SOURCE", self.path))
        self._on_node("xfs_growfs", self.path)
        meta, capacity, api = self.claim["metadata"], {"capacity": {"storage": self.size}}, client.CoreV1Api()
        api.patch_namespaced_persistent_volume_claim_status(meta["name"], meta["namespace"], {"status": capacity})
        api.patch_persistent_volume(self.name, {"spec": capacity})

    def free(self) -> None:
        if (self.node / "pid").exists():
            self._on_node("umount", "--lazy", self.path)
        self.image.unlink()
        client.CoreV1Api().delete_persistent_volume(self.name)

    def follow(self, change: str) -> None:
        if not self.image.exists():
            if change != "DELETED":
                self.provision()
        elif change == "DELETED":
            self.free()
        elif self.image.stat().st_size < parse_quantity(self.size):
            self.expand()


def main(state: Path) -> None:
    config.load_kube_config()
    for name, file_system in CLASSES.items():
        default = {"storageclass.kubernetes.io/is-default-class": str(name == "standard").lower()}
        client.StorageV1Api().create_storage_class(
            {
                "metadata": {"name": name, "annotations": default},
                "provisioner": PROVISIONER,
                "volumeBindingMode": "WaitForFirstConsumer",
                "allowVolumeExpansion": file_system is XFS,
            }
        )
    for change, claim in events("pvc"):
        if node := claim["metadata"].get("annotations", {}).get(SELECTED_NODE):
            try:
                Volume(claim, state / node).follow(change)
            except Exception:
                traceback.print_exc()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
