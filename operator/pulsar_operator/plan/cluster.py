"""The plan of one pass. It reads as a table of contents; the order of the actions matters."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from pulsar_operator.api.actions import Action, Relocate, Store
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal, explain
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import autoscale, bookies, holds, identity, metadata, superusers
from pulsar_operator.plan.auto_recovery import roll_auto_recovery
from pulsar_operator.plan.broker_pods import running_broker_ports
from pulsar_operator.plan.brokers import old_deployments, roll_brokers
from pulsar_operator.plan.children import contains, ensure, live_twin, prune
from pulsar_operator.plan.claims import claims_of, storage_of, unmet_volume_changes
from pulsar_operator.plan.credentials import Credentials, credentials_for, secrets, store_keys
from pulsar_operator.plan.late_settings import reaching_every_broker
from pulsar_operator.plan.roll import roll_storage
from pulsar_operator.plan.startups import restart_hung
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.dynamic_settings import dynamic_settings
from pulsar_operator.render.identity import record_config_map
from pulsar_operator.render.network import network_policies, services
from pulsar_operator.render.workloads import disruption_budget, workload
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.decision import Decision
from pulsar_operator.sizing.cluster import size_cluster


@dataclass
class Plan:
    record: Record | None = None
    cluster: Blueprint | None = None
    """Absent if the spec was refused."""
    actions: list[Action] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    progress: str | None = None
    decision: Decision | None = None


def _spec(seen: Observation) -> ClusterSpec:
    environment = seen.environment
    if environment.serves_other_namespaces and seen.names.namespace == environment.operator_namespace:
        raise Refusal(
            "metadata.namespace: a pod here could use the operator's rights in other namespaces. "
            "Create the PulsarCluster in a namespace of its own",
            "OperatorNamespace",
        )
    try:
        return ClusterSpec.model_validate(seen.resource["spec"])
    except ValidationError as error:
        raise Refusal(explain(error, "spec")) from None


def _record(seen: Observation, spec: ClusterSpec) -> Record:
    record = identity.with_instance_id(identity.current_record(seen, spec, claims_of(seen)), seen.metadata)
    if trusted := identity.trusted_metadata(seen, record):
        record = bookies.with_bookies(seen, record, trusted, spec.bookies.replicas)
    return identity.with_message_size(seen, record)


def _blueprint(seen: Observation, spec: ClusterSpec, record: Record) -> tuple[Blueprint, Credentials]:
    largest_message = max(record.largest_message_size, spec.max_message_bytes)
    sizes = size_cluster(spec, record.quorum_for(spec), largest_message, storage_of(spec, claims_of(seen)))
    credentials = credentials_for(seen, spec, record)
    record = record.but(superuser_generation=credentials.trust.generation)
    uid = seen.resource["metadata"]["uid"]
    return Blueprint(seen.names, uid, seen.environment, spec, record, sizes, str(credentials.trust)), credentials


def _store(seen: Observation, record: Record) -> Iterator[Action]:
    stored = record_config_map(seen.names, record)
    if not contains(live_twin(seen, stored), stored):
        yield Store(stored, live_twin(seen, stored))
        yield from bookies.announce_lost_disks(seen.stored_record(), record)


def _converge(seen: Observation, spec: ClusterSpec) -> Plan:
    record = _record(seen, spec)
    decision = autoscale.decide_brokers(seen, spec, record)
    record = record.but(brokers=decision.count if decision and spec.brokers.is_automatic else None)
    cluster, credentials = _blueprint(seen, spec, record)
    record = cluster.record
    workloads = {component: workload(cluster, component) for component in Component}
    stateful_sets = {
        component: workloads[component].controller for component in (Component.ZOOKEEPER, Component.BOOKIE)
    }
    storage = roll_storage(seen, cluster, stateful_sets)
    recovery = roll_auto_recovery(seen, workloads[Component.AUTO_RECOVERY].controller, storage)
    deployment = workloads[Component.BROKER].controller
    brokers = roll_brokers(seen, deployment, storage, decision.capacity if decision else Capacity())

    trusted, settings = identity.trusted_metadata(seen, record), holds.wanted_settings(cluster, brokers.moves_bundles)
    if trusted:
        record = record.but(declared=dynamic_settings(spec.brokers.config) or None)
        record = holds.with_overrides(record, trusted, settings)
    plan = Plan(record, replace(cluster, record=record), decision=decision)
    plan.refusals += [*identity.unmet_member_changes(spec, record), *unmet_volume_changes(spec, claims_of(seen))]
    plan.refusals += credentials.refusals
    plan.actions += [*store_keys(seen, credentials, record), *_store(seen, record)]

    supporting = [
        *network_policies(cluster),
        *services(cluster, running_broker_ports(seen)),
        *secrets(seen, cluster, credentials, bool(old_deployments(seen, deployment))),
        *(tier.files for tier in workloads.values()),
    ]
    budgets = [disruption_budget(cluster, component) for component in (*stateful_sets, Component.BROKER)]
    plan.actions += ensure(seen, *supporting, *stateful_sets.values(), *budgets)

    plan.actions += metadata.initialise(seen, cluster)
    if trusted:
        plan.actions += metadata.write_racks(seen, cluster, trusted)
        plan.actions += bookies.offer_identities(seen, record)
        plan.actions += bookies.retire(seen, record, trusted)
        plan.actions += metadata.write_settings(cluster, trusted)
        settings |= superusers.role_settings(seen, cluster, credentials.generation, trusted)
        plan.actions += reaching_every_broker(seen, trusted, holds.write_overrides(record, trusted, settings))
        plan.actions += holds.write_cordon(seen, record, trusted, brokers.cordoned)
        plan.actions += restart_hung(seen, trusted)

    for roll in (storage, recovery, brokers):
        plan.actions += roll.actions
        plan.progress = plan.progress or roll.progress
    plan.progress = plan.progress or credentials.progress
    if decision and decision.steps and not brokers.moves_bundles:
        plan.actions += [Relocate(decision.steps), autoscale.announce_steps(decision)]
    plan.actions += prune(seen, supporting)
    return plan


def _release(seen: Observation, record: Record | None) -> Iterator[Action]:
    """While the operator does not steer, Pulsar's own load manager must be free to."""
    if record and (trusted := identity.trusted_metadata(seen, record)):
        with suppress(Refusal):
            yield from holds.release(seen, record, trusted)
            if record.overridden:
                yield from _store(seen, holds.with_overrides(record, trusted, {}))


def _decide(seen: Observation) -> Plan:
    spec = _spec(seen)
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
    # This holds even while the spec is refused.
    if plan.record and (lost := identity.lost_metadata(seen, plan.record)):
        plan.refusals.insert(0, lost)
        plan.actions[:0] = bookies.stop_running(seen)
    if seen.paused:
        plan.actions = list(_release(seen, record))
    return plan
