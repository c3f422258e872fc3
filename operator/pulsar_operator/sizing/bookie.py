"""A bookie's memory. Everything that can fill direct memory gets a bound, and the bounds add up to less than it."""

from dataclasses import dataclass

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import MIB
from pulsar_operator.sizing.budget import ARENA, Budget, Frame, Sizes, clamp

# A small entry can pin two 64 KiB receive buffers, and half of the in-flight budget pays for that.
ADDS_PER_MIB = 4
MAX_ADDS = 50_000


@dataclass(frozen=True)
class Storage:
    journals: int
    journal_mib: int
    ledger_disks: int


@dataclass(frozen=True)
class BookieSizes(Sizes):
    rocksdb_mib: int
    block_cache_mib: int
    write_cache_mib: int
    read_cache_mib: int
    journal_memory_mib: int
    adds_in_progress: int
    connections: int
    """How many connections may each hold a partial frame. It does not depend on the number of brokers."""
    io_threads: int
    read_threads: int
    recovery_threads: int


def _caches(budget: Budget, direct: int, frame: Frame, storage: Storage) -> tuple[int, int]:
    # An entry above half of one directory's write cache jams that directory until a restart.
    least = frame.times(4 * storage.ledger_disks)
    # The journal keeps whatever the write cache has not flushed, and a full journal disk stops the bookie.
    most = storage.journal_mib // 2
    write_cache = budget.setting("dbStorage_writeCacheMaxSizeMb", min(direct // 4, most), least)
    if write_cache > most:
        raise Refusal(f"spec.bookies.journal.size must be at least {2 * write_cache}Mi, twice the write cache")
    return write_cache, budget.setting("dbStorage_readAheadCacheMaxSizeMb", direct // 8, least)


def size_bookie(budget: Budget, frame: Frame, storage: Storage, connections: int) -> BookieSizes | None:
    memory, disks = budget.memory, storage.ledger_disks
    heap, native, page_cache = clamp(memory // 4, 256, 4096), 192 + memory // 32, memory // 8
    per_disk = max(48, memory // 16 // disks)
    block_cache = budget.setting("dbStorage_rocksDB_blockCacheSize", per_disk // 2 * MIB, MIB) // MIB
    rocksdb = disks * (block_cache + per_disk // 2)
    direct = (memory - heap - native - page_cache - rocksdb) // 16 * 16

    # Each thread costs several frames, so more cores than the memory can feed are not given threads.
    threads = clamp(budget.cores, 2, max(2, memory // 1024))
    io_threads = budget.setting("serverNumIOThreads", threads)
    read_threads = budget.setting("numReadWorkerThreads", threads)
    recovery_threads = budget.setting("numHighPriorityWorkerThreads", threads)
    for_threads = io_threads * (ARENA + frame.buffer) + frame.times(
        1.25 * (2 * (read_threads + recovery_threads) + disks)
    )

    write_cache, read_cache = _caches(budget, direct, frame, storage)
    spare = direct * 9 // 10 - write_cache - read_cache - for_threads

    # A queued entry pins up to twice its size, and each journal may overshoot its limit by one entry.
    overshoot = storage.journals * frame.times(1)
    journal = budget.setting("journalMaxMemorySizeMb", spare // 8 - overshoot, overshoot)
    adds = budget.setting("maxAddsInProgressLimit", min(4 * (journal + overshoot) * ADDS_PER_MIB, MAX_ADDS))
    in_flight = 2 * (journal + overshoot) + -(-adds // (2 * ADDS_PER_MIB))
    room = (spare - in_flight) // frame.buffer
    if room < connections:
        return None
    return BookieSizes(
        cores=budget.cores,
        heap_mib=heap,
        direct_memory_mib=direct,
        jvm_native_mib=native,
        rocksdb_mib=rocksdb,
        block_cache_mib=block_cache,
        write_cache_mib=write_cache,
        read_cache_mib=read_cache,
        journal_memory_mib=journal,
        adds_in_progress=adds,
        connections=room,
        io_threads=io_threads,
        read_threads=read_threads,
        recovery_threads=recovery_threads,
    )
