"""Whether the stored data has all the copies that it should have."""

from collections.abc import Iterator

from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan.identity import trusted_metadata


def ready_pods(seen: Observation, component: Component) -> set[str]:
    return {pod.name for pod in seen.pods(component) if pod.ready}


def writable_bookies(seen: Observation, record: Record) -> int:
    """A bookie that died stays registered until its session expires, so its pod must be Ready too."""
    metadata, ready = trusted_metadata(seen, record), ready_pods(seen, Component.BOOKIE)
    return sum(bookie.id in metadata.writable and bookie.pod in ready for bookie in record.bookies) if metadata else 0


def shortfalls(seen: Observation, record: Record) -> Iterator[str]:
    metadata = trusted_metadata(seen, record)
    if not metadata:
        yield "ZooKeeper has no quorum"
        return
    in_sync = 1 + max(server.synced_followers for server in seen.zookeeper.values())
    serving = min(in_sync, len(ready_pods(seen, Component.ZOOKEEPER) & set(seen.zookeeper)))
    if serving < record.zookeeper_members:
        yield f"{serving} of {record.zookeeper_members} ZooKeeper servers are in sync"
    registered, ready = metadata.registered, ready_pods(seen, Component.BOOKIE)
    if down := [bookie.pod for bookie in record.bookies if bookie.id not in registered or bookie.pod not in ready]:
        yield f"{', '.join(down[:5])} {'is' if len(down) == 1 else 'are'} not serving"
    if record.former_bookies:
        yield f"ledgers may still name the lost disks of {', '.join(bookie.id for bookie in record.former_bookies[:5])}"
    if metadata.under_replicated:
        yield "some ledgers are short of copies"
