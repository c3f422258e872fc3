"""What a pass tells the guard. It takes little from the spec, so that an edit which is refused leaves the guard on."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.guard import Guard, Rate
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.controllers.observe import leader_ip
from pulsar_operator.plan.auto_recovery import paused_until
from pulsar_operator.plan.holds import brokers_publish_rate
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.storage_health import bookie_shortfalls


@dataclass(frozen=True)
class Orders:
    connection: dict[str, bytes]
    is_enabled: bool
    limits: dict[str, int] | None
    """None while they are to stay as they are."""
    brokers: dict[str, str]
    """The addresses of Ready pods, as is `bookies`."""
    bookies: dict[str, str]
    all_bookies: dict[str, str]
    zookeepers: tuple[str, ...]
    leader: str | None
    copies: int
    inherited: Rate | None
    """The user's publish rate for topics that have no policy. It and `lacks_copies` are None until they are known."""
    lacks_copies: bool | None
    recovery_paused_until: datetime | None


def _guard(seen: Observation) -> Guard | None:
    """The pass reports one that cannot be read."""
    try:
        return Guard.model_validate(seen.resource["spec"].get("guard", {}))
    except ValidationError:
        return None


def orders_for(seen: Observation, earlier: Orders | None) -> Orders | None:
    connection, guard = seen.secret(seen.names.admin_secret), _guard(seen)
    if "webServiceUrl" not in connection or not seen.status.quorum:
        return None
    inherited, lacks_copies = (earlier.inherited, earlier.lacks_copies) if earlier else (None, None)
    until = None
    with suppress(Refusal):
        until = paused_until(seen)
    # An overload can keep ZooKeeper from answering.
    with suppress(Refusal):
        if (record := seen.stored_record()) and (metadata := trusted_metadata(seen, record)):
            inherited, lacks_copies = brokers_publish_rate(record, metadata), any(bookie_shortfalls(seen, record))

    return Orders(
        connection=connection,
        is_enabled=(not guard or guard.enabled) and not seen.paused,
        limits=guard.caps if guard and not seen.paused else None,
        brokers=seen.addresses(Component.BROKER, lambda pod: pod.ready),
        bookies=seen.addresses(Component.BOOKIE, lambda pod: pod.ready),
        all_bookies=seen.addresses(Component.BOOKIE),
        zookeepers=tuple(seen.addresses(Component.ZOOKEEPER).values()),
        leader=leader_ip(seen) or (earlier.leader if earlier else None),
        copies=seen.status.quorum.write,
        inherited=inherited or (Rate() if seen.metadata else None),
        lacks_copies=lacks_copies,
        recovery_paused_until=until,
    )
