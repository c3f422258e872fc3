"""Changes ZooKeeper's members: one voter is added, removed or given new disks at a time."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Delete, SetVoters
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.names import Component, ordinal_of
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import discards, evictions
from pulsar_operator.plan.claims import claims_of
from pulsar_operator.plan.members import Change, Departure, replacements
from pulsar_operator.plan.storage_health import serving_zookeepers, zookeeper_shortfalls
from pulsar_operator.plan.windows import wait_for_chores

# The fewest of which one can lose its disks.
REDUNDANT = 3


def _resize(seen: Observation, record: Record, metadata: Metadata, wanted: int) -> Change:
    voters = metadata.voters + (1 if wanted > metadata.voters else -1)
    change = Change(record.but(zookeeper_members=max(voters, metadata.voters)), is_busy=True)
    hindrance = next(zookeeper_shortfalls(seen, record, min(voters, metadata.voters)), None)
    if not hindrance and voters - 1 not in serving_zookeepers(seen):
        hindrance = f"{seen.names.of(Component.ZOOKEEPER)}-{voters - 1} has not copied the data yet"
    change.progress = f"taking ZooKeeper from {metadata.voters} to {wanted} voters"
    if hindrance:
        change.progress += f"; waiting because {hindrance}"
    else:
        servers = list(map(seen.names.voter, range(voters)))
        change.actions += [
            SetVoters(servers, metadata.voters_version),
            Announce("VotersChanged", f"ZooKeeper has {voters} voters, on the way to {wanted}"),
        ]
    return change


def _replace(seen: Observation, record: Record, departure: Departure) -> Change:
    progress = f"giving {departure.pod.name} new disks, as {departure.why}"
    if hindrance := next(zookeeper_shortfalls(seen, record), None):
        return Change(record, progress=f"{progress}; waiting because {hindrance}", is_busy=True)
    change = Change(record, progress=progress, is_busy=True)
    if evictions.are_refused(seen, Component.ZOOKEEPER):
        change = discards.begin(seen, record, departure)
    change.stopping = Component.ZOOKEEPER
    return change


def _claims_of_the_removed(seen: Observation, record: Record) -> Iterator[Action]:
    for claim in claims_of(seen):
        is_removed = claim.component is Component.ZOOKEEPER and claim.ordinal >= record.zookeeper_members
        if is_removed and not claim.terminating and not seen.pod(claim.pod):
            yield Delete(claim.raw)


def change_voters(seen: Observation, spec: ClusterSpec, record: Record, metadata: Metadata) -> Change:
    pending = replacements(seen, spec, record, Component.ZOOKEEPER)
    # The quorum that has just answered does not include it, and has every write.
    if lost := next((each for each in pending if each.is_given_up and each.pod.name not in seen.zookeeper), None):
        return discards.begin(seen, record, lost)
    wait = wait_for_chores(seen, spec)
    pending = [each for each in pending if ordinal_of(each.pod.name) < spec.zookeeper.replicas]
    due = [each for each in pending if not (wait and each.is_chore)]
    wanted = max(spec.zookeeper.replicas, REDUNDANT if due else 0)
    if metadata.voters < wanted or (metadata.voters > wanted and not due):
        return _resize(seen, record, metadata, wanted)
    record = record.but(zookeeper_members=metadata.voters)
    if due:
        # The leader goes last, which costs one election in all.
        leaders = {name for name, server in seen.zookeeper.items() if server.is_leader}
        return _replace(seen, record, min(due, key=lambda each: each.pod.name in leaders))
    change = Change(record, deferred=f"{len(pending)} ZooKeeper servers need new disks; {wait}" if pending else None)
    if not any(zookeeper_shortfalls(seen, record)):
        change.actions += _claims_of_the_removed(seen, record)
    return change
