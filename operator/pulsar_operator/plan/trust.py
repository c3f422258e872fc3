"""What a broker or proxy trusts from its start to its end, as noted on its pod."""

from dataclasses import dataclass
from typing import Self

from pulsar_operator.api.names import TRUST_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.plan.broker_pods import broker_deployments
from pulsar_operator.render.blueprint import Blueprint


@dataclass(frozen=True)
class Trust:
    keys: str
    """A digest of the authorities, and of the public key for tokens."""
    generation: int
    """That of the superusers."""

    @classmethod
    def parse(cls, text: str) -> Self:
        keys, _, generation = text.partition("-")
        return cls(keys, int(generation) if generation.isdecimal() else 1)

    def __str__(self) -> str:
        return self.keys if self.generation == 1 else f"{self.keys}-{self.generation}"


def running_trust(seen: Observation) -> set[Trust]:
    """Of the brokers and proxies that run, and of those that a Deployment may start at any moment."""
    every = (*seen.pods(Component.BROKER), *seen.pods(Component.PROXY))
    pods = [pod.raw for pod in every if not pod.terminating or pod.is_stopping(seen.now)]
    deployments = (*broker_deployments(seen), *seen.of("Deployment", Component.PROXY))
    templates = [live["spec"]["template"] for live in deployments if live["spec"]["replicas"]]
    return {
        Trust.parse(obj["metadata"].get("annotations", {}).get(TRUST_ANNOTATION, "")) for obj in (*pods, *templates)
    }


def has_outdated_trust(seen: Observation, cluster: Blueprint) -> bool:
    """Whether brokers must be replaced for a new authority, a new key or a revoked token, which cannot wait."""
    return bool(running_trust(seen) - {Trust.parse(cluster.trust)})
