"""What each topic asks of the storage, and which topics ask the most."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pulsar_operator.api.fields import MIB
from pulsar_operator.api.guard import is_system_topic, is_topic
from pulsar_operator.api.stats import Intake

BUSY_BYTES_PER_SECOND = MIB
LARGE_MESSAGE = MIB
HEAVY_SHARE = 0.25
LONG_QUEUE_SECONDS = 0.25
# What waits at one moment is counted as traffic over this long.
QUEUE_SPREAD_SECONDS = 5


class Flow(NamedTuple):
    rate: float
    """Bytes a second."""
    queued: float
    """Bytes that wait for the bookies. Batches make it an underestimate."""
    message_size: float

    @property
    def weight(self) -> float:
        return self.rate + self.queued / QUEUE_SPREAD_SECONDS


Flows = dict[str, Flow]


def flows_of(topics: Mapping[str, Intake]) -> Flows:
    """Of the persistent topics that clients publish to."""
    flows = {}
    for name, topic in topics.items():
        is_published_to = topic.msg_in_count and (topic.producer_count or topic.msg_throughput_in)
        if is_published_to and is_topic(name) and not is_system_topic(name):
            size = topic.bytes_in_count / topic.msg_in_count
            flows[name] = Flow(topic.msg_throughput_in, size * topic.pending_add_entries_count, size)
    return flows


def heavy_topics(flows: Flows) -> set[str]:
    """A producer of large messages that is held up can show no traffic for a whole refresh."""
    weights = [flow.weight for flow in flows.values()]
    if sum(weights) < BUSY_BYTES_PER_SECOND:
        return set()
    least = HEAVY_SHARE * max(weights)
    return {name for name, flow in flows.items() if flow.weight >= least or flow.message_size >= LARGE_MESSAGE}


def queueing(flows: Iterable[Flow]) -> str | None:
    """Of one broker. The queue is also what fills its publish buffer."""
    rate, queued, _ = map(sum, zip(Flow(0, 0, 0), *flows, strict=True))
    is_long = queued >= max(MIB, LONG_QUEUE_SECONDS * rate)
    return f"has {queued / MIB:.0f} MiB waiting for the bookies" if is_long else None
