"""What applying a resource would do. Both specs go through the operator's own code, and the results are compared."""

from collections.abc import Iterator

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record
from pulsar_operator.cli.kubectl import CLUSTERS, Kubectl
from pulsar_operator.cli.objects import ANYWHERE, observe
from pulsar_operator.cli.status import sizes_line, table
from pulsar_operator.plan import identity, releases, volumes
from pulsar_operator.plan.bookie_count import wanted_bookies
from pulsar_operator.plan.claims import claims_of
from pulsar_operator.plan.cluster import read_spec, sizes_for
from pulsar_operator.plan.differences import what_changed
from pulsar_operator.plan.members import replacements, unknown_members
from pulsar_operator.plan.windows import wait_for_window
from pulsar_operator.render.blueprint import Blueprint, digest
from pulsar_operator.render.dynamic_settings import dynamic_settings
from pulsar_operator.render.workloads import workload


def _read_classes(kubectl: Kubectl, seen: Observation, spec: ClusterSpec) -> None:
    """Not everyone may list them, so that is done only where it matters."""
    if volumes.misfits(seen, spec):
        classes = {each["metadata"]["name"]: each for each in kubectl.objects("get", "storageclasses")}
        seen.expandable_classes = {name for name, each in classes.items() if each.get("allowVolumeExpansion")}
        named = (spec.zookeeper.data, spec.zookeeper.log, spec.bookies.journal, spec.bookies.ledgers)
        seen.missing_classes = {
            each.storage_class_name for each in named if each and each.storage_class_name
        } - classes.keys()


def _blueprint(seen: Observation, spec: ClusterSpec, record: Record, trust: object) -> Blueprint:
    record = record.but(zookeeper_members=spec.zookeeper.replicas)
    sizes, bookies = sizes_for(seen, spec, record), wanted_bookies(spec, record)
    return Blueprint(seen.names, "", ANYWHERE, spec, record, sizes, digest(trust), bookies)


def _restarts(seen: Observation, before: Blueprint, after: Blueprint) -> Iterator[str]:
    for component in after.components:
        old, new = workload(before, component), workload(after, component)
        seen.objects["ConfigMap"] |= {each.files["metadata"]["name"]: each.files for each in (old, new)}
        template, wanted = old.controller["spec"]["template"], new.controller["spec"]["template"]
        if template != wanted and before.replicas(component):
            yield f"restart {component.field}, as this changed: {what_changed(seen, Pod(template), wanted)}"


def _count(cluster: Blueprint, component: Component) -> int:
    spec = cluster.spec
    if component is Component.BROKER and spec.brokers.autoscale and spec.brokers.is_automatic:
        return min(max(cluster.record.brokers or spec.brokers.replicas, spec.brokers.autoscale.min), spec.brokers.most)
    fixed = {Component.BOOKIE: cluster.least_bookies, Component.BROKER: spec.brokers.replicas}
    return fixed.get(component, cluster.replicas(component))


def _changes(seen: Observation, before: Blueprint, after: Blueprint) -> Iterator[str]:
    for component in Component:
        if (old := _count(before, component)) != (new := _count(after, component)):
            yield f"take {component.field} from {old} to {new}"
    for component in (Component.ZOOKEEPER, Component.BOOKIE):
        for departure in replacements(seen, after.spec, after.record, component):
            yield f"give {departure.pod.name} new disks, as {departure.why}"
    yield from (f"grow {claim.name} to {volume.size}" for claim, volume in volumes.growing(seen, after.spec))
    settings = [dynamic_settings(cluster.spec.brokers.config).items() for cluster in (before, after)]
    if keys := sorted({key for key, _ in settings[0] ^ settings[1]}):
        yield f"apply {', '.join(keys)} with no restart"
    if restarts := list(_restarts(seen, before, after)):
        wait = wait_for_window(after.spec, seen.now)
        yield from (f"{restart} ({wait})" if wait else restart for restart in restarts)


def _earlier(seen: Observation, live: Object, record: Record, after: Blueprint) -> Blueprint:
    spec = read_spec(live)
    revision = after.spec.security.authentication.admin_token_revision
    revokes = revision not in (None, "", spec.security.authentication.admin_token_revision)
    return _blueprint(seen, spec, record, [spec.security.tls.secret_name, revokes])


def preview(kubectl: Kubectl, resource: Object) -> Iterator[str]:
    """`resource` has been through a dry run. Raises the Refusal that the operator would show."""
    kubectl = kubectl.in_namespace(resource["metadata"]["namespace"])
    seen, spec = observe(kubectl, resource), read_spec(resource)
    record = identity.current_record(seen, spec, claims_of(seen))
    releases.check_hop(record, spec.version)
    _read_classes(kubectl, seen, spec)
    for refusal in (*volumes.refusals(seen, spec), *unknown_members(seen, spec, record)):
        raise refusal
    after = _blueprint(seen, spec, record, [spec.security.tls.secret_name, False])
    for component in after.components:
        workload(after, component)
    rows = [(each.field, _count(after, each), sizes_line(after.sizes.of(each).summary())) for each in after.components]
    yield table([*rows], "TIER", "PODS", "SIZES")
    live = kubectl.objects("get", CLUSTERS, seen.names.name, "--ignore-not-found")
    if not live:
        yield "This would create the cluster" + (" on the volumes that exist." if claims_of(seen) else ".")
        return
    try:
        changes = list(_changes(seen, _earlier(seen, live[0], record, after), after))
    except Refusal:
        yield "The present spec is refused, so what would restart is not known."
        return
    yield (
        "\n".join(["This would:", *(f"- {change}" for change in changes)])
        if changes
        else "No pod or volume would change."
    )
