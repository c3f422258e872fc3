"""The keys that go into each process's conf file. A start script adds those that differ from pod to pod."""

from collections.abc import Callable

from pulsar_operator.api.names import Component
from pulsar_operator.render.blueprint import Blueprint, Keys
from pulsar_operator.render.broker_conf import PROXY_ROLES_KEY, ROLES_KEY, broker_keys
from pulsar_operator.render.dynamic_settings import dynamic_settings
from pulsar_operator.render.proxy_conf import proxy_keys
from pulsar_operator.render.storage_conf import auto_recovery_keys, bookie_keys, zookeeper_keys

# The user's entries are added to the operator's.
_LISTS = (ROLES_KEY, PROXY_ROLES_KEY, "authenticationProviders")


_DERIVED: dict[Component, Callable[[Blueprint], Keys]] = {
    Component.ZOOKEEPER: zookeeper_keys,
    Component.BOOKIE: bookie_keys,
    Component.AUTO_RECOVERY: auto_recovery_keys,
    Component.BROKER: broker_keys,
    Component.PROXY: proxy_keys,
}


def conf_keys(cluster: Blueprint, component: Component) -> dict[str, str]:
    """The settings in effect, whether they reach the process through its file or through ZooKeeper."""
    derived = _DERIVED[component](cluster)
    ours = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in derived.items()}
    theirs = cluster.tier(component).config
    return ours | theirs | {key: f"{ours[key]},{theirs[key]}" for key in _LISTS if key in ours and theirs.get(key)}


def file_keys(cluster: Blueprint, component: Component) -> dict[str, str]:
    """A broker falls back on its file when a dynamic setting is removed, so the file must not hold it."""
    dynamic = dynamic_settings(cluster.spec.brokers.config) if component is Component.BROKER else {}
    return {key: value for key, value in conf_keys(cluster, component).items() if key not in dynamic}
