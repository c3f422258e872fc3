"""What the operator holds back in the brokers, and the dynamic settings that lie beneath those holds."""

import re
from collections.abc import Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action
from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import Rate
from pulsar_operator.api.names import OPERATOR, dashed
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record
from pulsar_operator.plan.broker_pods import serving_brokers
from pulsar_operator.plan.metadata import stored_document, write_document
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.broker_conf import BUNDLES_KEY

CORDON = f"{OPERATOR}-cordon"
TOPIC_BYTES, TOPIC_MESSAGES = "maxPublishRatePerTopicInBytes", "maxPublishRatePerTopicInMessages"
_SKIPPING = "autoSkipNonRecoverableData"
_SHEDDING = ("loadBalancerSheddingEnabled", "loadBalancerAutoUnloadSplitBundlesEnabled")


def keeps_newer_ledgers(metadata: Metadata) -> bool:
    """Since a restore, bookies have ledgers that the metadata lacks."""
    return bool(stored_document(metadata, znodes.RESTORED).get("held"))


def restore_settings(metadata: Metadata) -> dict[str, str]:
    """A snapshot names ledgers that have since been consumed and erased. A subscription would stop at the first."""
    return {_SKIPPING: "true"} if keeps_newer_ledgers(metadata) else {}


def with_holds_reclaimed(record: Record, metadata: Metadata) -> Record:
    """A snapshot brings back the holds of its time, which must not pass for the user's settings."""
    stored = stored_document(metadata, znodes.DYNAMIC_SETTINGS)
    found = {key: (str(stored[key]),) for key in (_SKIPPING, *_SHEDDING) if key in stored}
    overridden = dict.fromkeys(found, "") | (record.overridden or {})
    return record.but(overridden=overridden or None, written=(record.written or {}) | found or None)


def limit_in(settings: Object, key: str) -> int | None:
    """For Pulsar, only a positive number is one."""
    value = str(settings.get(key, "")).strip()
    return int(value) if re.fullmatch("0*[1-9][0-9]{0,18}", value) else None


def brokers_publish_rate(record: Record, metadata: Metadata) -> Rate:
    """The user's limit on each topic, whatever the guard has put in its place."""
    stored = stored_document(metadata, znodes.DYNAMIC_SETTINGS)
    settings = stored | (record.overridden or {}) | (record.declared or {})
    return Rate(messages=limit_in(settings, TOPIC_MESSAGES) or -1, size=limit_in(settings, TOPIC_BYTES) or -1)


def guard_settings(seen: Observation, record: Record, metadata: Metadata) -> dict[str, str]:
    cap = seen.guard.cluster_cap
    return {TOPIC_BYTES: str(cap)} if cap and not 0 < brokers_publish_rate(record, metadata).size <= cap else {}


def wanted_settings(cluster: Blueprint, moves_bundles: bool) -> dict[str, str]:
    brokers = cluster.spec.brokers
    settings = dict.fromkeys(_SHEDDING, "false") if moves_bundles or brokers.is_automatic else {}
    if brokers.is_automatic and BUNDLES_KEY not in brokers.config:
        # As a dynamic setting, a change of `max` restarts nothing.
        settings[BUNDLES_KEY] = str(cluster.namespace_bundles)
    return settings


def _is_ours(record: Record, key: str, value: str) -> bool:
    # A record without `written` cannot tell.
    return key in (record.overridden or {}) and value in (record.written or {}).get(key, (value,))


def with_overrides(record: Record, metadata: Metadata, settings: dict[str, str]) -> Record:
    """The user's value is recorded before it is replaced, and forgotten once it is back."""
    stored, declared = stored_document(metadata, znodes.DYNAMIC_SETTINGS), record.declared or {}
    wanted, earlier = declared | settings, record.overridden or {}
    overridden, written = {}, {}
    for key in sorted(wanted.keys() | earlier.keys()):
        value = str(stored.get(key, ""))
        is_ours = _is_ours(record, key, value)
        if is_ours or (key in declared and key in earlier):
            theirs = earlier[key]
        else:
            # An equal value was moved into the spec, or is the operator's own from before a lost record.
            theirs = "" if value == declared.get(key) else value
        if key in wanted or value != theirs:
            overridden[key] = theirs
            written[key] = tuple(sorted({wanted.get(key), value if is_ours else None} - {None}, key=str))
    return record.but(overridden=overridden or None, written=written or None)


def _write(metadata: Metadata, changes: dict[str, str]) -> Iterator[Action]:
    """An empty value removes its key."""
    merged = stored_document(metadata, znodes.DYNAMIC_SETTINGS) | changes
    kept = {key: value for key, value in merged.items() if value or key not in changes}
    yield from write_document(metadata, znodes.DYNAMIC_SETTINGS, kept)


def write_overrides(record: Record, metadata: Metadata, settings: dict[str, str]) -> Iterator[Action]:
    yield from _write(metadata, (record.overridden or {}) | (record.declared or {}) | settings)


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


def release(seen: Observation, record: Record, metadata: Metadata, kept: dict[str, str]) -> Iterator[Action]:
    """Ends the holds, but for `kept`. Declared settings stay, and so does whatever was changed by hand."""
    stored = stored_document(metadata, znodes.DYNAMIC_SETTINGS)
    beneath = (record.overridden or {}) | (record.declared or {})
    ours = {key: value for key, value in beneath.items() if _is_ours(record, key, str(stored.get(key, "")))}
    yield from _write(metadata, ours | kept)
    yield from write_cordon(seen, record, metadata, [])
