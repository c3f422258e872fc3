"""The rolls of all tiers, in Pulsar's order: ZooKeeper, bookies, auto-recovery, brokers, proxies."""

from dataclasses import replace
from typing import NamedTuple

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.plan.auto_recovery import roll_auto_recovery
from pulsar_operator.plan.broker_pods import live_brokers
from pulsar_operator.plan.brokers import BrokerRoll, old_deployments, roll_brokers
from pulsar_operator.plan.children import live_twin
from pulsar_operator.plan.proxy import roll_proxies
from pulsar_operator.plan.roll import Roll, deferral
from pulsar_operator.plan.storage_roll import roll_storage
from pulsar_operator.plan.trust import has_outdated_trust
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.scaling.capacity import Capacity


class Rolls(NamedTuple):
    storage: Roll
    auto_recovery: Roll
    brokers: BrokerRoll
    proxies: Roll


def _brokers_deferral(seen: Observation, cluster: Blueprint, deployment: Object) -> str | None:
    """A roll that has begun goes on past the end of its window."""
    live = live_twin(seen, deployment)
    if (live and live["spec"]["replicas"]) or not old_deployments(seen, deployment):
        return None
    return None if has_outdated_trust(seen, cluster) else deferral(seen, cluster.spec, live_brokers(seen))


def plan_rolls(
    seen: Observation, cluster: Blueprint, controllers: dict[Component, Object], is_busy: bool, capacity: Capacity
) -> Rolls:
    """`is_busy` says that members of the storage are being changed."""
    stateful_sets = {component: controllers[component] for component in (Component.ZOOKEEPER, Component.BOOKIE)}
    storage, deployment = roll_storage(seen, cluster, stateful_sets, is_busy), controllers[Component.BROKER]
    recovery = roll_auto_recovery(seen, cluster.spec, controllers[Component.AUTO_RECOVERY], storage)
    if deferred := _brokers_deferral(seen, cluster, deployment):
        held = roll_brokers(seen, deployment, Roll(holds_others=True), capacity)
        brokers = replace(held, progress=None, deferred=deferred)
    else:
        brokers = roll_brokers(seen, deployment, storage, capacity)
    others_roll = storage.holds_others or (bool(old_deployments(seen, deployment)) and not deferred)
    return Rolls(storage, recovery, brokers, roll_proxies(seen, cluster, controllers.get(Component.PROXY), others_roll))
