"""The members' volume claims: which hold data, and which never got a volume."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.cluster import ClusterSpec, Volume
from pulsar_operator.api.fields import Object, amount, mebibytes
from pulsar_operator.api.names import Component
from pulsar_operator.api.objects import LiveObject
from pulsar_operator.api.observation import CLAIM, Observation
from pulsar_operator.render.blueprint import Blueprint, disks_of
from pulsar_operator.sizing.bookie import Storage


@dataclass(frozen=True)
class Claim(LiveObject):
    disk: str
    component: Component
    ordinal: int

    @property
    def pod(self) -> str:
        return self.name.removeprefix(f"{self.disk}-")

    @property
    def field(self) -> str:
        return f"spec.{self.component.field}.{self.kind}"

    @property
    def kind(self) -> str:
        return self.disk.partition("-")[0]

    @property
    def size(self) -> str:
        return str(self.raw["spec"]["resources"]["requests"]["storage"])

    @property
    def capacity(self) -> str:
        return str(self.raw.get("status", {}).get("capacity", {}).get("storage", self.size))

    @property
    def conditions(self) -> list[Object]:
        return list(self.raw.get("status", {}).get("conditions", []))

    @property
    def storage_class(self) -> str | None:
        name: str | None = self.raw["spec"].get("storageClassName")
        return name

    @property
    def may_hold_data(self) -> bool:
        return any(self.raw["spec"].get(source) for source in ("volumeName", "dataSource", "dataSourceRef"))

    def has_class_of(self, volume: Volume) -> bool:
        return volume.storage_class_name in (None, self.storage_class)


def claims_of(seen: Observation) -> list[Claim]:
    """Found by name, because a restored claim may have lost its labels."""
    pattern = rf"(data|log|(?:journal|ledgers)(?:-\d+)?)-{seen.names.name}-(zookeeper|bookie)-(\d+)"
    matches = ((re.fullmatch(pattern, name), raw) for name, raw in seen.objects[CLAIM].items())
    return [Claim(raw, match[1], Component(match[2]), int(match[3])) for match, raw in matches if match]


def storage_of(spec: ClusterSpec, claims: list[Claim]) -> Storage:
    """The write cache must suit the smallest journal that exists, whatever the spec has come to say."""
    journal = spec.bookies.journal
    existing = [claim.capacity for claim in claims if claim.kind == "journal" and claim.may_hold_data]
    return Storage(journal.count, min(map(mebibytes, [journal.size, *existing])), spec.bookies.ledgers.count)


def replace_unusable_claims(seen: Observation, cluster: Blueprint, component: Component) -> Iterator[Action]:
    """A claim that never got a volume holds nothing, and would keep asking for a mistake that the spec has dropped."""
    disks = disks_of(cluster.spec, component)
    claims = [claim for claim in claims_of(seen) if claim.component is component]
    for claim in claims:
        volume = disks.get(claim.disk)
        if claim.may_hold_data or claim.terminating:
            continue
        class_is_gone = volume and not volume.storage_class_name and claim.storage_class in seen.missing_classes
        if claim.ordinal >= cluster.replicas(component):
            yield from [] if seen.pod(claim.pod) else [Delete(claim.raw)]
        elif not volume or class_is_gone or not claim.has_class_of(volume) or amount(claim.size) != amount(volume.size):
            yield Delete(claim.raw)
            yield Announce("ReplacingClaim", f"Claim {claim.name} never got a volume, and no longer matches the spec")
    # A StatefulSet makes claims only when it makes the pod.
    existing = {claim.name for claim in claims}
    for pod in seen.pods(component):
        if pod.unschedulable and not pod.terminating and any(f"{disk}-{pod.name}" not in existing for disk in disks):
            yield Delete(pod.raw)
