"""What the operator holds back in Pulsar's load manager, so that it does not undo a move."""

import re
from collections.abc import Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action
from pulsar_operator.api.names import OPERATOR, dashed
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record
from pulsar_operator.plan.broker_pods import serving_brokers
from pulsar_operator.plan.metadata import stored_document, write_document
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.broker_conf import BUNDLES_KEY

CORDON = f"{OPERATOR}-cordon"
_SHEDDING = ("loadBalancerSheddingEnabled", "loadBalancerAutoUnloadSplitBundlesEnabled")


def wanted_settings(cluster: Blueprint, moves_bundles: bool) -> dict[str, str]:
    brokers = cluster.spec.brokers
    settings = dict.fromkeys(_SHEDDING, "false") if moves_bundles or brokers.is_automatic else {}
    if brokers.is_automatic and BUNDLES_KEY not in brokers.config:
        # As a dynamic setting, a change of `max` restarts nothing.
        settings[BUNDLES_KEY] = str(cluster.namespace_bundles)
    return settings


def with_overrides(record: Record, metadata: Metadata, settings: dict[str, str]) -> Record:
    """The user's value is recorded before it is replaced, and forgotten once it is back."""
    stored = stored_document(metadata, znodes.DYNAMIC_SETTINGS)
    owed = {
        key: theirs
        for key, theirs in (record.overridden or {}).items()
        if key in settings or stored.get(key, "") != theirs
    }
    return record.but(overridden={key: str(stored.get(key, "")) for key in settings} | owed or None)


def write_overrides(record: Record, metadata: Metadata, settings: dict[str, str]) -> Iterator[Action]:
    stored, theirs = stored_document(metadata, znodes.DYNAMIC_SETTINGS), record.overridden or {}
    untouched = {key: value for key, value in stored.items() if key not in theirs}
    restored = {key: value for key, value in theirs.items() if value}
    yield from write_document(metadata, znodes.DYNAMIC_SETTINGS, untouched | restored | settings)


def write_cordon(seen: Observation, record: Record, metadata: Metadata, pods: list[Pod]) -> Iterator[Action]:
    """Pulsar has no cordon, but it gives no other namespace to a broker that an isolation policy reserves."""
    path = znodes.isolation_policies(record.layout.cluster_name)
    policies = {name: policy for name, policy in stored_document(metadata, path).items() if name != CORDON}
    hosts = sorted({rf"{re.escape(dashed(pod.ip))}\..*" for pod in pods if pod.ip})
    if hosts and {pod.name for pod in serving_brokers(seen)} - {pod.name for pod in pods}:
        failover = {"policy_type": "min_available", "parameters": {"min_limit": "1", "usage_threshold": "100"}}
        policies[CORDON] = {
            "namespaces": [f"{OPERATOR}/no namespace"],
            "primary": hosts,
            "secondary": [],
            "auto_failover_policy": failover,
            "unload_scope": "none",
        }
    yield from write_document(metadata, path, policies)


def release(seen: Observation, record: Record, metadata: Metadata) -> Iterator[Action]:
    yield from write_overrides(record, metadata, {})
    yield from write_cordon(seen, record, metadata, [])
