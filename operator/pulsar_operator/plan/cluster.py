"""The plan of one pass. It reads as a table of contents; the order of the actions matters."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace

from pulsar_operator.api.actions import Action, Relocate, Store
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal, validated
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import PeerLink
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import (
    autoscale,
    bookie_count,
    bookies,
    emptying,
    evictions,
    holds,
    identity,
    metadata,
    peers,
    releases,
    restore,
    superusers,
    volumes,
)
from pulsar_operator.plan.auto_recovery import paused_until, write_delay
from pulsar_operator.plan.broker_pods import running_broker_ports
from pulsar_operator.plan.brokers import old_deployments
from pulsar_operator.plan.children import contains, ensure, live_twin, prune, prune_copier
from pulsar_operator.plan.claims import claims_of, storage_of
from pulsar_operator.plan.credentials import Credentials, credentials_for, secrets, store_keys
from pulsar_operator.plan.late_settings import reaching_every_broker
from pulsar_operator.plan.members import Change
from pulsar_operator.plan.membership import change_members
from pulsar_operator.plan.rolls import Rolls, plan_rolls
from pulsar_operator.plan.startups import restart_hung
from pulsar_operator.render.backup import backup_workload
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.dynamic_settings import dynamic_settings
from pulsar_operator.render.identity import record_config_map
from pulsar_operator.render.monitors import pod_monitors
from pulsar_operator.render.network import network_policies, services
from pulsar_operator.render.workloads import copier, workload
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.decision import Decision
from pulsar_operator.sizing.cluster import ClusterSizes, size_cluster


@dataclass
class Plan:
    record: Record | None = None
    cluster: Blueprint | None = None
    """Absent if the spec was refused."""
    actions: list[Action] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    progress: str | None = None
    deferred: str | None = None
    """What waits for a maintenance window."""
    decision: Decision | None = None
    needs_survey: bool = False
    peers: tuple[PeerLink, ...] = ()
    is_restoring: bool = False
    """A restore has been asked for, and has its own words for the lack of metadata."""


def _spec(seen: Observation) -> ClusterSpec:
    environment = seen.environment
    if environment.serves_other_namespaces and seen.names.namespace == environment.operator_namespace:
        raise Refusal(
            "metadata.namespace: a pod here could use the operator's rights in other namespaces. "
            "Create the PulsarCluster in a namespace of its own",
            "OperatorNamespace",
        )
    return read_spec(seen.resource)


def read_spec(resource: Object) -> ClusterSpec:
    return validated(ClusterSpec, resource["spec"])


def _members(seen: Observation, spec: ClusterSpec) -> tuple[Change, int]:
    record = identity.with_instance_id(identity.current_record(seen, spec, claims_of(seen)), seen.metadata)
    record = releases.with_releases(seen, identity.with_message_size(seen, record))
    releases.check_hop(record, spec.version)
    restoring = restore.restore(seen, spec, record)
    if seen.paused or not (trusted := identity.trusted_metadata(seen, record)):
        return restoring, bookie_count.wanted_bookies(spec, record)
    change, least = change_members(seen, spec, restore.with_hold_ended(spec, restoring.record, trusted), trusted)
    change.refusals += restoring.refusals
    return change, least


def sizes_for(seen: Observation, spec: ClusterSpec, record: Record) -> ClusterSizes:
    largest_message = max(record.largest_message_size, spec.max_message_bytes)
    return size_cluster(spec, record.quorum_for(spec), largest_message, storage_of(spec, claims_of(seen)))


def _blueprint(
    seen: Observation, spec: ClusterSpec, record: Record, least_bookies: int
) -> tuple[Blueprint, Credentials]:
    sizes = sizes_for(seen, spec, record)
    credentials = credentials_for(seen, spec, record)
    record = record.but(superuser_generation=credentials.trust.generation)
    uid, trust = seen.resource["metadata"]["uid"], str(credentials.trust)
    return Blueprint(seen.names, uid, seen.environment, spec, record, sizes, trust, least_bookies), credentials


def _store(seen: Observation, record: Record) -> Iterator[Action]:
    stored = record_config_map(seen.names, record)
    if not contains(live_twin(seen, stored), stored):
        yield Store(stored, live_twin(seen, stored))
        yield from bookies.announce_lost_disks(seen.stored_record(), record)
        yield from bookie_count.announce_growth(seen.stored_record(), record)


def _confirm(seen: Observation, record: Record) -> Iterator[Action]:
    """Ends the pass if its record is out of date. `_store` does that only for one that changes."""
    stored = record_config_map(seen.names, record)
    if contains(live := live_twin(seen, stored), stored):
        yield Store(stored, live)


def _steer_pulsar(
    seen: Observation, cluster: Blueprint, trusted: Metadata, rolls: Rolls, settings: dict[str, str]
) -> Iterator[Action]:
    record = cluster.record
    yield from metadata.write_racks(seen, cluster, trusted)
    yield from bookies.offer_identities(seen, record)
    yield from metadata.write_urls(cluster, trusted)
    yield from write_delay(seen, cluster, trusted, rolls.storage.rolls_bookies)
    if overrides := list(holds.write_overrides(record, trusted, settings)):
        # A hold that the record has since forgotten would pass for the user's setting, and stay.
        yield from _confirm(seen, record)
    yield from reaching_every_broker(seen, trusted, overrides)
    yield from holds.write_cordon(seen, record, trusted, rolls.brokers.cordoned)
    yield from restore.end_hold(cluster.spec, trusted)
    yield from restart_hung(seen, trusted)


def _converge(seen: Observation, spec: ClusterSpec) -> Plan:
    members, least_bookies = _members(seen, spec)
    decision = autoscale.decide_brokers(seen, spec, members.record)
    record = members.record.but(brokers=decision.count if decision and spec.brokers.is_automatic else None)
    ways, misnamed = peers.ways_to_peers(seen, record)
    cluster, credentials = _blueprint(seen, spec, peers.with_peers(record, ways), least_bookies)
    credentials.broker.update(peers.peer_files(seen, ways))
    workloads = {component: workload(cluster, component) for component in cluster.components}
    controllers = {component: tier.controller for component, tier in workloads.items()}
    rolls = plan_rolls(seen, cluster, controllers, members.is_busy, decision.capacity if decision else Capacity())

    settings = holds.wanted_settings(cluster, rolls.brokers.moves_bundles)
    if trusted := identity.trusted_metadata(seen, record):
        record = cluster.record.but(declared=dynamic_settings(spec.brokers.config) or None)
        settings |= holds.guard_settings(seen, record, trusted) | holds.restore_settings(trusted)
        cluster = replace(cluster, record=holds.with_overrides(record, trusted, settings))
    plan = Plan(cluster.record, cluster, decision=decision, needs_survey=members.needs_survey)
    plan.refusals += [*members.refusals, *volumes.refusals(seen, spec), *credentials.refusals, *misnamed]
    plan.peers = peers.peer_links(trusted, ways)
    plan.is_restoring = not trusted and bool(members.progress or members.refusals)
    plan.actions += [*store_keys(seen, credentials, cluster.record), *_store(seen, cluster.record)]

    supporting = [
        *network_policies(cluster),
        *services(cluster, running_broker_ports(seen)),
        *secrets(seen, cluster, credentials, bool(old_deployments(seen, controllers[Component.BROKER]))),
        *(tier.files for tier in workloads.values()),
        *(astuple(copier(cluster, members.emptying)) if members.emptying else ()),
        *(astuple(backup_workload(cluster, spec.backup)) if spec.backup else ()),
    ]
    budgets = evictions.budgets(seen, cluster, members.stopping or rolls.storage.stopping)
    plan.actions += ensure(seen, *supporting, controllers[Component.ZOOKEEPER], controllers[Component.BOOKIE], *budgets)

    plan.actions += metadata.initialise(seen, cluster)
    if trusted:
        settings |= superusers.role_settings(seen, cluster, credentials.generation, trusted)
        plan.actions += _steer_pulsar(seen, cluster, trusted, rolls, settings)
        plan.actions += peers.register(seen, trusted, ways)
    if decision and decision.steps and not rolls.brokers.moves_bundles:
        plan.actions += [Relocate(decision.steps), autoscale.announce_steps(decision)]
    for step in (members, *rolls):
        plan.actions += step.actions
        plan.progress, plan.deferred = plan.progress or step.progress, plan.deferred or step.deferred
    plan.progress = plan.progress or volumes.growth(seen, spec) or credentials.progress
    # A quota can refuse growth, which would hold up whatever came after it.
    monitors = pod_monitors(cluster)
    plan.actions += [
        *prune(seen, [*supporting, *monitors, *budgets, *controllers.values()]),
        *volumes.grow(seen, spec),
        *ensure(seen, *monitors),
    ]
    return plan


def _release(seen: Observation, record: Record | None) -> Iterator[Action]:
    """While the operator does not steer, Pulsar's own load manager must be free to."""
    if record and (trusted := identity.trusted_metadata(seen, record)):
        with suppress(Refusal):
            caps = holds.guard_settings(seen, record, trusted)
            if record.overridden or caps:
                yield from _store(seen, holds.with_overrides(record, trusted, caps))
            yield from holds.release(seen, record, trusted, caps)
            yield from prune_copier(seen)
            yield from emptying.recall(seen, record, None)


def _decide(seen: Observation) -> Plan:
    spec = _spec(seen)
    # It refuses a pause that is too long.
    paused_until(seen)
    if not seen.objects["StatefulSet"] and any(claim.terminating for claim in claims_of(seen)):
        return Plan(progress="waiting until the claims of an earlier cluster of this name are deleted")
    return _converge(seen, spec)


def plan_cluster(seen: Observation) -> Plan:
    record = None
    try:
        record = seen.stored_record()
        plan = _decide(seen)
    except Refusal as refusal:
        plan = Plan(record, actions=list(_release(seen, record)), refusals=[refusal])
        plan.peers = peers.peer_links(None, peers.ways_to_peers(seen, record)[0])
        plan.actions += evictions.keep_gates(seen, record) if record else ()
    # This holds even while the spec is refused.
    if plan.record and (lost := identity.lost_metadata(seen, plan.record)):
        plan.refusals[:0] = [] if plan.is_restoring else [lost]
        plan.actions[:0] = (each for each in bookies.stop_running(seen) if each not in plan.actions)
    if seen.paused:
        plan.actions = list(_release(seen, record))
        if plan.cluster and (trusted := identity.trusted_metadata(seen, record)):
            plan.actions += write_delay(seen, plan.cluster, trusted, False)
    return plan
