"""The plan of one pass. It reads as a table of contents; the order of the actions matters."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from pulsar_operator.api.actions import Action, Store
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal, explain
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import bookies, identity, metadata
from pulsar_operator.plan.children import contains, ensure, live_twin, prune
from pulsar_operator.plan.claims import claims_of, storage_of, unmet_volume_changes
from pulsar_operator.plan.credentials import Credentials, credentials_for, secrets, store_keys
from pulsar_operator.plan.roll import roll_storage
from pulsar_operator.plan.startups import restart_hung
from pulsar_operator.plan.stateless import (
    old_broker_deployments,
    roll_auto_recovery,
    roll_brokers,
    running_broker_ports,
)
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.identity import record_config_map
from pulsar_operator.render.network import network_policies, services
from pulsar_operator.render.workloads import disruption_budget, workload
from pulsar_operator.sizing.cluster import size_cluster


@dataclass
class Plan:
    record: Record | None = None
    cluster: Blueprint | None = None
    """Absent if the spec was refused."""
    actions: list[Action] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    progress: str | None = None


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


def _blueprint(seen: Observation, spec: ClusterSpec) -> tuple[Blueprint, Credentials]:
    claims = claims_of(seen)
    record = identity.with_instance_id(identity.current_record(seen, spec, claims), seen.metadata)
    if trusted := identity.trusted_metadata(seen, record):
        record = bookies.with_bookies(seen, record, trusted, spec.bookies.replicas)
    record = identity.with_message_size(seen, record)
    largest_message = max(record.largest_message_size, spec.max_message_bytes)
    sizes = size_cluster(spec, record.quorum_for(spec), largest_message, storage_of(spec, claims))
    credentials = credentials_for(seen, spec.security, record)
    uid = seen.resource["metadata"]["uid"]
    return Blueprint(seen.names, uid, seen.environment, spec, record, sizes, credentials.trust), credentials


def _converge(seen: Observation, spec: ClusterSpec) -> Plan:
    cluster, credentials = _blueprint(seen, spec)
    record, workloads = cluster.record, {component: workload(cluster, component) for component in Component}
    stateful_sets = {
        component: workloads[component].controller for component in (Component.ZOOKEEPER, Component.BOOKIE)
    }
    brokers = workloads[Component.BROKER].controller
    has_old_brokers = bool(old_broker_deployments(seen, brokers))
    plan = Plan(record, cluster)
    plan.refusals += [*identity.unmet_member_changes(spec, record), *unmet_volume_changes(spec, claims_of(seen))]

    stored = record_config_map(seen.names, record)
    if not contains(live_twin(seen, stored), stored):
        plan.actions += [
            Store(stored, live_twin(seen, stored)),
            *bookies.announce_lost_disks(seen.stored_record(), record),
        ]
    plan.actions += store_keys(seen, credentials, record)

    supporting = [
        *network_policies(cluster),
        *services(cluster, running_broker_ports(seen)),
        *secrets(seen, cluster, credentials, has_old_brokers),
        *(tier.files for tier in workloads.values()),
    ]
    budgets = [disruption_budget(cluster, component) for component in (*stateful_sets, Component.BROKER)]
    plan.actions += ensure(seen, *supporting, *stateful_sets.values(), *budgets)

    plan.actions += metadata.initialise(seen, cluster)
    if trusted := identity.trusted_metadata(seen, record):
        plan.actions += metadata.write_racks(seen, cluster, trusted)
        plan.actions += bookies.offer_identities(seen, record)
        plan.actions += bookies.retire(seen, record, trusted)
        plan.actions += metadata.write_settings(cluster, trusted)
        plan.actions += restart_hung(seen, trusted)

    storage = roll_storage(seen, cluster, stateful_sets)
    recovery = roll_auto_recovery(seen, workloads[Component.AUTO_RECOVERY].controller, storage)
    for roll in (storage, recovery, roll_brokers(seen, brokers, storage)):
        plan.actions += roll.actions
        plan.progress = plan.progress or roll.progress
    plan.actions += prune(seen, supporting)
    return plan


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
        plan = Plan(record, refusals=[refusal])
    # This holds even while the spec is refused.
    if plan.record and (lost := identity.lost_metadata(seen, plan.record)):
        plan.refusals.insert(0, lost)
        plan.actions[:0] = bookies.stop_running(seen)
    if seen.paused:
        plan.actions = []
    return plan
