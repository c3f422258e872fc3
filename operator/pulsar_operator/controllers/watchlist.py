"""What a pass asks the background work to keep an eye on."""

from dataclasses import dataclass

from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.plan.broker_pods import may_be_changing
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.conf import conf_keys


@dataclass(frozen=True)
class Access:
    connection: dict[str, bytes]
    cluster_name: str
    transfers: bool


@dataclass(frozen=True)
class Watchlist:
    access: Access
    brokers: dict[str, str]
    """Addresses by pod, as is `bookies`."""
    bookies: dict[str, str]
    refresh_seconds: float
    backlog_seconds: float | None
    """None where no autoscaler asks for causes."""
    changing: bool


def watchlist_for(seen: Observation, cluster: Blueprint | None) -> Watchlist | None:
    connection = seen.secret(seen.names.admin_secret)
    if not cluster or "webServiceUrl" not in connection:
        return None
    autoscale, changing = cluster.spec.brokers.autoscale, may_be_changing(seen) and not seen.paused
    if not changing and not autoscale:
        return None

    transfers = "Extensible" in conf_keys(cluster, Component.BROKER).get("loadManagerClassName", "")
    return Watchlist(
        Access(connection, cluster.record.layout.cluster_name, transfers),
        seen.addresses(Component.BROKER, lambda pod: pod.running),
        seen.addresses(Component.BOOKIE, lambda pod: pod.running),
        cluster.sizes.refresh_seconds,
        autoscale.backlog_seconds if autoscale else None,
        changing,
    )
