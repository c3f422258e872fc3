"""What brokers and bookies report. These are msgspec types, because a reading can hold 100,000 topics."""

from dataclasses import dataclass

from msgspec import Struct, field


class _Report(Struct, rename="camel", gc=False, kw_only=True):
    pass


class Consumer(_Report):
    available_permits: int
    avg_messages_per_entry: float = 0
    blocked_consumer_on_unacked_msgs: bool = False


class Subscription(_Report):
    msg_backlog: int
    """In entries, which are batches. Rates are in messages."""
    msg_rate_out: float
    consumers: list[Consumer]
    type: str = "None"
    msg_rate_redeliver: float = 0
    unacked_messages: int = 0
    blocked_subscription_on_unacked_msgs: bool = False
    number_of_entries_since_first_not_acked_message: int = 0
    total_non_contiguous_deleted_messages_range: int = 0


class Intake(_Report):
    """What is published to a topic."""

    msg_throughput_in: float
    """What was acknowledged. The two counts include what is still on its way."""
    bytes_in_count: int = 0
    msg_in_count: int = 0
    pending_add_entries_count: int = 0
    producer_count: int = 0


class Topic(Intake, kw_only=True):
    msg_rate_in: float
    msg_rate_out: float
    msg_throughput_out: float
    subscriptions: dict[str, Subscription]
    backlog_size: int = 0
    storage_size: int = 0


class Backlog(_Report):
    msg_backlog: int


class Replicator(_Report):
    connected: bool
    replication_backlog: int
    msg_rate_out: float


class Outflow(_Report):
    """What waits to leave a topic."""

    subscriptions: dict[str, Backlog]
    replication: dict[str, Replicator] = field(default_factory=dict)


class SubscriptionDetails(_Report):
    """What only a call for one topic tells."""

    msg_backlog: int
    msg_delayed: int
    dispatch_throttled_msg_events_by_topic_limit: int
    dispatch_throttled_bytes_events_by_topic_limit: int
    dispatch_throttled_msg_events_by_subscription_limit: int
    dispatch_throttled_bytes_events_by_subscription_limit: int
    dispatch_throttled_msg_events_by_broker_limit: int = 0
    dispatch_throttled_bytes_events_by_broker_limit: int = 0
    consumers: list[Consumer] = field(default_factory=list)
    """As they are now, and not as at the last refresh."""

    @property
    def times_at_broker_limit(self) -> int:
        return self.dispatch_throttled_msg_events_by_broker_limit + self.dispatch_throttled_bytes_events_by_broker_limit

    @property
    def times_throttled(self) -> int:
        return (
            self.dispatch_throttled_msg_events_by_topic_limit
            + self.dispatch_throttled_bytes_events_by_topic_limit
            + self.dispatch_throttled_msg_events_by_subscription_limit
            + self.dispatch_throttled_bytes_events_by_subscription_limit
        )


class TopicDetails(_Report):
    subscriptions: dict[str, SubscriptionDetails]
    storage_size: int = 0
    backlog_size: int = 0
    msg_chunk_published: bool = False


@dataclass(frozen=True)
class BrokerSample:
    owned: frozenset[str]
    """The bundles that it owns now."""
    topics: dict[str, dict[str, Topic]]
    """By bundle and name, as of the broker's last refresh."""
    refresh: int
    """Differs from one refresh to the next."""
    cpu: float | None = None
    """The share of its CPU that it used in the last whole minute."""
    direct_memory: float | None = None
    uptime: float = 0


@dataclass(frozen=True)
class Requests:
    """Totals since the bookie started."""

    done: float
    milliseconds: float
    in_progress: float


@dataclass(frozen=True)
class BookieSample:
    adds: Requests
    reads: Requests
    pushes_back: bool
    written: float = 0
    """Bytes since it started, as `cache_waits` counts writes that found the write cache full."""
    cache_waits: float = 0
    journal_memory: float = 0
    """This and the next two are shares of what there is."""
    direct_memory: float = 0
    fullest_disk: float = 0
    sync_p99: float = 0
    """The journal's milliseconds, in the last whole minute. 0 if it finished no sync."""
