"""A broker's memory."""

from dataclasses import dataclass

from pulsar_operator.api.cluster import Quorum
from pulsar_operator.sizing.budget import ARENA, Budget, Frame, Sizes, clamp

LEAST_HEAP = 256
DISPATCH_BATCH = 5
LAGGING_BOOKIES = 2
# Netty counts a channel's backlog in a 32-bit number of bytes.
MOST_LAG = 2000

PUBLISH_BUFFER = "maxMessagePublishBufferSizeInMB"
ENTRY_CACHE = "managedLedgerCacheSizeMB"
READS_IN_FLIGHT = "managedLedgerMaxReadsInFlightSizeInMB"
WEIGHTS = {PUBLISH_BUFFER: 4, ENTRY_CACHE: 3, READS_IN_FLIGHT: 3}


@dataclass(frozen=True)
class BrokerSizes(Sizes):
    publish_buffer_mib: int
    entry_cache_mib: int
    reads_in_flight_mib: int
    bookie_lag_mib: int
    """How far one bookie may fall behind before it is replaced in the ensemble; 0 where none can."""
    io_threads: int


def size_broker(budget: Budget, frame: Frame, quorum: Quorum) -> BrokerSizes | None:
    native = 288 + budget.memory // 16
    heap = clamp((budget.memory - native) * 2 // 5, LEAST_HEAP, 16384)
    direct = budget.memory - native - heap
    io_threads = budget.setting("numIOThreads", clamp(2 * budget.cores, 2, max(2, budget.memory // 512)))

    # With more copies than acknowledgements, an entry leaves the publish buffer before the last bookie has it.
    # The allowance exceeds that buffer, so that bookies which are all merely busy never reach it.
    lag_ratio = 4 / 3 if quorum.write > quorum.ack else 0
    cost = dict.fromkeys(WEIGHTS, 1.0) | {PUBLISH_BUFFER: 1 + LAGGING_BOOKIES * lag_ratio}
    least = dict.fromkeys(WEIGHTS, max(2 * frame.buffer, 2 * DISPATCH_BATCH)) | {ENTRY_CACHE: 0}

    # What stays free is for what Pulsar does not count: clients' partial frames, and TLS.
    spare = direct * 3 // 4 - io_threads * ARENA
    given = {key: budget.setting(key, 0, least[key]) for key in WEIGHTS if key in budget.config}
    left = spare - sum(cost[key] * size for key, size in given.items())
    unit = left / (sum(cost[key] * WEIGHTS[key] for key in WEIGHTS if key not in given) or 1)
    parts = {key: max(int(unit * weight), least[key]) for key, weight in WEIGHTS.items()}
    if lag_ratio:
        parts[PUBLISH_BUFFER] = min(parts[PUBLISH_BUFFER], int(MOST_LAG / lag_ratio))
    parts |= given
    if sum(cost[key] * size for key, size in parts.items()) > spare:
        return None
    lag = min(int(parts[PUBLISH_BUFFER] * lag_ratio), MOST_LAG)
    return BrokerSizes(
        budget.cores,
        heap,
        direct,
        native,
        parts[PUBLISH_BUFFER],
        parts[ENTRY_CACHE],
        parts[READS_IN_FLIGHT],
        lag,
        io_threads,
    )
