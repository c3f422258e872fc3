"""A broker's memory."""

from dataclasses import dataclass

from pulsar_operator.sizing.budget import ARENA, Budget, Frame, Sizes, clamp

LEAST_HEAP = 256
DISPATCH_BATCH = 5


@dataclass(frozen=True)
class BrokerSizes(Sizes):
    publish_buffer_mib: int
    entry_cache_mib: int
    reads_in_flight_mib: int
    io_threads: int


def size_broker(budget: Budget, frame: Frame) -> BrokerSizes | None:
    native = 288 + budget.memory // 16
    heap = clamp((budget.memory - native) * 2 // 5, LEAST_HEAP, 16384)
    direct = budget.memory - native - heap
    io_threads = budget.setting("numIOThreads", clamp(2 * budget.cores, 2, max(2, budget.memory // 512)))

    # The third that stays free is for what Pulsar does not count: partial frames, TLS, and copies for a slow bookie.
    spare = direct * 2 // 3 - io_threads * ARENA
    least = max(2 * frame.buffer, 2 * DISPATCH_BATCH)
    shares = {
        "maxMessagePublishBufferSizeInMB": (4, least),
        "managedLedgerCacheSizeMB": (3, 0),
        "managedLedgerMaxReadsInFlightSizeInMB": (3, least),
    }
    given = {key: budget.setting(key, 0, floor) for key, (_, floor) in shares.items() if key in budget.config}
    left, weights = spare - sum(given.values()), sum(weight for key, (weight, _) in shares.items() if key not in given)
    parts = [
        given[key] if key in given else max(left * weight // weights, floor) for key, (weight, floor) in shares.items()
    ]
    if sum(parts) > spare:
        return None
    publish_buffer, entry_cache, reads_in_flight = parts
    return BrokerSizes(budget.cores, heap, direct, native, publish_buffer, entry_cache, reads_in_flight, io_threads)
