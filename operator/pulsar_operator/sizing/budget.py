"""What every tier's sizing shares. Sizes are in MiB unless named otherwise."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TypeVar

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import MIB, Object, amount, mebibytes
from pulsar_operator.api.names import Component
from pulsar_operator.api.tier import Amounts, Tier

FRAME_PADDING_BYTES = 10 << 10
RECEIVE_BUFFER_BYTES = 64 << 10
# Netty's arenas each hold on to a couple of 4 MiB chunks.
ARENA = 8
SEARCH_STEP = 64
SEARCH_LIMIT = 256 << 10

# Not validated, which would import the parser of quantities.
DEFAULTS = {
    Component.ZOOKEEPER: Amounts.model_construct(cpu="250m", memory="512Mi"),
    Component.BOOKIE: Amounts.model_construct(cpu="250m", memory="2Gi"),
    Component.AUTO_RECOVERY: Amounts.model_construct(cpu="50m", memory="512Mi"),
    Component.BROKER: Amounts.model_construct(cpu="250m", memory="2Gi"),
    Component.PROXY: Amounts.model_construct(cpu="100m", memory="1Gi"),
}


def resources_of(component: Component, tier: Tier) -> Object:
    """The container's resources, with the gaps filled."""
    given = tier.resources.dump() if tier.resources else {}
    requests, limits = given.get("requests", {}), given.get("limits", {})
    for name, limit in limits.items():
        if amount(requests.get(name, limit)) > amount(limit):
            raise Refusal(f"spec.{component.field}.resources.requests.{name} exceeds its limit: lower it to {limit}")
    requests = DEFAULTS[component].dump() | limits | requests
    return {"requests": requests, "limits": {"memory": requests["memory"]} | limits}


@dataclass(frozen=True)
class Frame:
    """The largest entry on the wire."""

    message_bytes: int

    @property
    def bytes(self) -> int:
        return self.message_bytes + FRAME_PADDING_BYTES

    def times(self, count: float) -> int:
        return math.ceil(count * self.bytes / MIB)

    @property
    def buffer(self) -> int:
        """What Netty allocates to reassemble one: it doubles up to 4 MiB, then grows in steps of 4."""
        needed = math.ceil((self.bytes + RECEIVE_BUFFER_BYTES) / MIB)
        return needed if needed <= 2 else math.ceil(needed / 4) * 4


@dataclass(frozen=True)
class Budget:
    component: Component
    memory: int
    cpu_request: int
    cpu_limit: int | None
    config: dict[str, str]

    @classmethod
    def of(cls, component: Component, tier: Tier) -> "Budget":
        resources = resources_of(component, tier)
        requests, limits = resources["requests"], resources["limits"]
        cpu_limit = math.ceil(amount(limits["cpu"])) if "cpu" in limits else None
        return cls(component, mebibytes(limits["memory"]), math.ceil(amount(requests["cpu"])), cpu_limit, tier.config)

    @property
    def cores(self) -> int:
        """Without a limit the JVM would count the node's cores, and size its pools for memory that it does not have."""
        return self.cpu_limit or max(self.cpu_request, 2 if self.memory < 4096 else 4 if self.memory < 16384 else 8)

    def setting(self, key: str, derived: int, least: int = 1) -> int:
        """The user's value for a key that the sizing depends on, or else the derived one."""
        if key not in self.config:
            return max(derived, least)
        if not re.fullmatch(r"[0-9]{1,15}", self.config[key]) or int(self.config[key]) < least:
            raise Refusal(
                f"spec.{self.component.field}.config.{key} must be a whole number without a unit, at least {least}; "
                "or remove it, and it is derived"
            )
        return int(self.config[key])


@dataclass(frozen=True)
class Sizes:
    cores: int
    heap_mib: int
    direct_memory_mib: int
    jvm_native_mib: int

    def summary(self) -> dict[str, str]:
        def entry(name: str, value: int) -> tuple[str, str]:
            key = re.sub(r"_(.)", lambda match: match[1].upper(), name.removesuffix("_mib"))
            return key, f"{value}Mi" if name.endswith("_mib") else str(value)

        return dict(entry(field.name, getattr(self, field.name)) for field in fields(self))


S = TypeVar("S", bound=Sizes)


def fit(budget: Budget, attempt: Callable[[Budget], S | None], demands: str) -> S:
    """The sizes for this budget, or a refusal that names the smallest memory limit that would do."""
    if sizes := attempt(budget):
        return sizes
    larger = range((budget.memory // SEARCH_STEP + 1) * SEARCH_STEP, SEARCH_LIMIT + 1, SEARCH_STEP)
    enough = next((memory for memory in larger if attempt(replace(budget, memory=memory))), None)
    raise Refusal(
        f"spec.{budget.component.field}.resources.limits.memory: {budget.memory}Mi is too little for {demands}"
        + (" with the values in config" if budget.config else "")
        + (f". The smallest limit that works is {enough}Mi" if enough else ". No limit would do: lower those"),
        "InsufficientMemory",
    )


def clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))
