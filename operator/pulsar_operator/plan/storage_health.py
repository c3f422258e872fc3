"""Whether the stored data has all the copies that it should have, and so whether a member may stop."""

from collections.abc import Iterator

from pulsar_operator.api.names import LEAVING_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import BookieIdentity, Record
from pulsar_operator.plan.identity import trusted_metadata


def ready_pods(seen: Observation, component: Component) -> set[str]:
    return {pod.name for pod in seen.pods(component) if pod.ready}


def serving_bookies(seen: Observation, record: Record) -> list[BookieIdentity]:
    """A bookie that died stays registered until its session expires, so its pod must be Ready too."""
    metadata, ready = trusted_metadata(seen, record), ready_pods(seen, Component.BOOKIE)
    registered = metadata.registered if metadata else frozenset()
    return [bookie for bookie in record.bookies if bookie.id in registered and bookie.pod in ready]


def writable_bookies(seen: Observation, record: Record, without: str | None = None) -> list[BookieIdentity]:
    writable = seen.metadata.writable if seen.metadata else {}
    return [bookie for bookie in serving_bookies(seen, record) if bookie.id in writable and bookie.pod != without]


def down_bookies(seen: Observation, record: Record) -> frozenset[str]:
    known = {bookie.id for bookie in (*record.bookies, *record.former_bookies)}
    return frozenset(known - {bookie.id for bookie in serving_bookies(seen, record)})


def serving_zookeepers(seen: Observation) -> set[int]:
    return set(map(ordinal_of, ready_pods(seen, Component.ZOOKEEPER) & seen.zookeeper.keys()))


def zookeeper_shortfalls(seen: Observation, record: Record, among: int | None = None) -> Iterator[str]:
    """`among` limits it to the first voters."""
    if not (metadata := trusted_metadata(seen, record)):
        yield "ZooKeeper has no quorum"
        return
    voters = among or metadata.voters
    in_sync = 1 + max(server.synced_followers for server in seen.zookeeper.values())
    if (serving := min(in_sync, len(serving_zookeepers(seen).intersection(range(voters))))) < voters:
        yield f"{serving} of {voters} ZooKeeper servers are in sync"


def _absent_bookies(seen: Observation, record: Record) -> Iterator[str]:
    down = down_bookies(seen, record)
    if pods := [bookie.pod for bookie in record.bookies if bookie.id in down]:
        yield f"{', '.join(pods[:5])} {'is' if len(pods) == 1 else 'are'} not serving"


def absent_members(seen: Observation, record: Record) -> list[str]:
    return [*zookeeper_shortfalls(seen, record), *_absent_bookies(seen, record)]


def bookie_shortfalls(seen: Observation, record: Record) -> Iterator[str]:
    if not (metadata := trusted_metadata(seen, record)):
        yield "ZooKeeper has no quorum"
        return
    yield from _absent_bookies(seen, record)
    for bookie in record.former_bookies[:5]:
        count = seen.survey and seen.survey.of(bookie.id).ledgers.count
        yield f"{count or 'some'} ledgers {'' if count else 'may '}still name the lost disks of {bookie.id}"
    if metadata.under_replicated:
        yield "some ledgers are short of copies"


def shortfalls(seen: Observation, record: Record) -> list[str]:
    return list(dict.fromkeys([*zookeeper_shortfalls(seen, record), *bookie_shortfalls(seen, record)]))


def lack_of_writers(
    seen: Observation, record: Record, ensemble: int, bookies: int, stopping: str | None = None
) -> str | None:
    """Why the bookie `stopping`, or else any one, cannot be spared. With no more than an ensemble, none ever could."""
    writable = {bookie.pod for bookie in writable_bookies(seen, record)}
    if stopping and stopping not in writable:
        return None
    if len(writable) < min(ensemble + 1, bookies):
        return f"only {len(writable)} bookies are writable, and a ledger needs {ensemble}"
    return _lack_of_zones(seen, writable, stopping) if ensemble > 1 else None


def _lack_of_zones(seen: Observation, writable: set[str], stopping: str | None) -> str | None:
    """A bookie that is being emptied may be all that a zone has. That passes, so it is worth the wait."""
    pods = seen.pods(Component.BOOKIE)
    zones = {pod.name: seen.zones.get(pod.node or "") or pod.node for pod in pods}
    replaced = {pod.name for pod in pods if pod.annotation(LEAVING_ANNOTATION)}

    def count(names: set[str]) -> int:
        return len({zones[name] for name in names})

    for name in [stopping] if stopping else sorted(writable):
        if count(writable - {name}) < 2 <= count((writable | replaced) - {name}):
            return f"without {name}, all copies of new messages would be in one zone"
    return None
