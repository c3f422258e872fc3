"""The sizes of all tiers, which depend on each other through frames and connections."""

from dataclasses import dataclass

from pulsar_operator.api.cluster import ClusterSpec, Quorum
from pulsar_operator.api.fields import MIB
from pulsar_operator.api.names import Component
from pulsar_operator.api.proxy import Proxy
from pulsar_operator.sizing.bookie import BookieSizes, Storage, size_bookie
from pulsar_operator.sizing.broker import BrokerSizes, size_broker
from pulsar_operator.sizing.budget import Budget, Frame, Sizes, clamp, fit

CHANNELS_KEY = "bookkeeperNumberOfChannelsPerBookie"
REFRESH_KEY = "statsUpdateFrequencyInSecs"


@dataclass(frozen=True)
class RecoverySizes(Sizes):
    entries_in_flight: int


@dataclass(frozen=True)
class ClusterSizes:
    frame: Frame
    storage: Storage
    channels_per_bookie: int
    refresh_seconds: int
    """How often brokers renew their statistics."""
    zookeeper: Sizes
    bookie: BookieSizes
    auto_recovery: RecoverySizes
    broker: BrokerSizes
    proxy: Sizes

    def of(self, component: Component) -> Sizes:
        sizes = (self.zookeeper, self.bookie, self.auto_recovery, self.broker, self.proxy)
        return dict(zip(Component, sizes, strict=True))[component]


def size_zookeeper(budget: Budget) -> Sizes | None:
    native, direct = 128 + budget.memory // 16, 32 + budget.memory // 32
    heap = budget.memory * 7 // 8 - native - direct
    return Sizes(budget.cores, heap, direct, native) if heap >= 128 else None


def size_auto_recovery(budget: Budget, frame: Frame) -> RecoverySizes | None:
    native = 144 + budget.memory // 16
    spare = budget.memory - native - 128 - 48
    # An entry is read into direct memory, copied to the heap and sent again.
    per_entry = 2 * frame.buffer + frame.times(2)
    entries = budget.setting(
        "rereplicationEntryBatchSize", clamp(min(32 * MIB // frame.bytes, spare // per_entry), 1, 100)
    )
    if entries * per_entry > spare:
        return None
    direct = 48 + 2 * entries * frame.buffer
    return RecoverySizes(budget.cores, budget.memory - native - direct, direct, native, entries)


def size_proxy(budget: Budget) -> Sizes | None:
    """It passes bytes on without gathering a message, and stops reading while the other side is behind."""
    native = 192 + budget.memory // 16
    heap = clamp((budget.memory - native) // 3, 128, 2048)
    direct = budget.memory - native - heap
    return Sizes(budget.cores, heap, direct, native) if direct >= 128 else None


def size_cluster(spec: ClusterSpec, quorum: Quorum, largest_message_bytes: int, storage: Storage) -> ClusterSizes:
    frame = Frame(largest_message_bytes)
    messages = f"messages of {largest_message_bytes / MIB:.3g}Mi (the highest maxMessageSize so far)"
    brokers = Budget.of(Component.BROKER, spec.brokers)
    # Pulsar's 16 would let every broker leave 16 partial frames in each bookie.
    channels = brokers.setting(CHANNELS_KEY, 1)
    # A roll runs one broker more, and emptying a bookie takes a pod.
    connections = (spec.brokers.most + 1) * channels + spec.auto_recovery.replicas + 1
    return ClusterSizes(
        frame,
        storage,
        channels,
        brokers.setting(REFRESH_KEY, 5),
        fit(Budget.of(Component.ZOOKEEPER, spec.zookeeper), size_zookeeper, "a ZooKeeper server"),
        fit(
            Budget.of(Component.BOOKIE, spec.bookies),
            lambda budget: size_bookie(budget, frame, storage, connections),
            f"{messages} from {spec.brokers.most} brokers",
        ),
        fit(
            Budget.of(Component.AUTO_RECOVERY, spec.auto_recovery),
            lambda budget: size_auto_recovery(budget, frame),
            messages,
        ),
        fit(brokers, lambda budget: size_broker(budget, frame, quorum), messages),
        fit(Budget.of(Component.PROXY, spec.proxy or Proxy()), size_proxy, "a proxy"),
    )
