import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsar_operator.api.cluster import ClusterSpec, Quorum
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import Component
from pulsar_operator.sizing.bookie import Storage
from pulsar_operator.sizing.budget import resources_of
from pulsar_operator.sizing.cluster import size_cluster

MIB = 2**20
TIERS = ("zookeeper", "bookies", "autoRecovery", "brokers", "proxy")
ROOMY = Storage(1, 500_000, 1)


def spec_of(memory, cpu=None, brokers=3, **configs):
    tiers = {
        tier: {"resources": {"limits": {"memory": f"{memory[tier]}Mi", "cpu": cpu}}, "config": configs.get(tier, {})}
        for tier in TIERS
    }
    tiers["brokers"]["replicas"] = brokers
    return ClusterSpec.model_validate({"version": "4.0.7", **tiers})


def sized(memory, message=5 * MIB, storage=ROOMY, **options):
    return size_cluster(
        spec_of(dict.fromkeys(TIERS, memory), **options), Quorum(ensemble=2, write=2, ack=2), message, storage
    )


@given(
    memory=st.fixed_dictionaries({tier: st.integers(128, 2048) | st.integers(128, 131072) for tier in TIERS}),
    message=st.integers(64 * 1024, 10 * MIB) | st.integers(64 * 1024, 256 * MIB),
    storage=st.builds(Storage, st.integers(1, 4), st.just(500_000), st.integers(1, 8)),
    cpu=st.none() | st.integers(1, 64),
    brokers=st.integers(0, 50),
    ack=st.integers(2, 3),
    write_cache=st.none() | st.integers(9000, 20000),
    entry_cache=st.none() | st.integers(0, 4000),
)
def test_the_parts_always_fit_and_a_refusal_names_the_smallest_limit_that_works(
    memory, message, storage, cpu, brokers, ack, write_cache, entry_cache
):
    configs = {"bookies": {"dbStorage_writeCacheMaxSizeMb": write_cache}}
    options = {"cpu": cpu, "brokers": brokers}

    def attempt(limits):
        spec = spec_of(limits, **options, **configs).model_dump(by_alias=True)
        spec["brokers"]["config"] = {"managedLedgerCacheSizeMB": entry_cache}
        return size_cluster(ClusterSpec.model_validate(spec), Quorum(ensemble=3, write=3, ack=ack), message, storage)

    for _ in range(len(TIERS) + 1):
        try:
            sizes = attempt(memory)
            break
        except Refusal as refusal:
            tier, enough = re.match(r"spec\.(\w+)\..* works is (\d+)Mi", str(refusal)).groups()
            if int(enough) - 64 > memory[tier]:
                with pytest.raises(Refusal, match=f"spec.{tier}"):
                    attempt(memory | {tier: int(enough) - 64})
            memory[tier] = int(enough)
    else:
        pytest.fail("the limit that a refusal named did not work")

    for component in Component:
        jvm = sizes.of(component)
        assert min(jvm.heap_mib, jvm.jvm_native_mib) >= 128
        assert jvm.heap_mib + jvm.direct_memory_mib + jvm.jvm_native_mib <= memory[component.field]

    bookie, broker, entry = sizes.bookie, sizes.broker, (message + 10240) / MIB
    assert (
        bookie.heap_mib + bookie.direct_memory_mib + bookie.jvm_native_mib + bookie.rocksdb_mib
        <= memory["bookies"] * 0.876
    )
    caches = bookie.write_cache_mib + bookie.read_cache_mib
    adds = 2 * (bookie.journal_memory_mib + storage.journals * entry) + bookie.adds_in_progress / 8
    frames = (bookie.connections + bookie.io_threads + 2 * bookie.read_threads + 2 * bookie.recovery_threads) * entry
    assert caches + adds + frames <= 0.9 * bookie.direct_memory_mib
    assert bookie.connections >= brokers + 2
    assert bookie.write_cache_mib / storage.ledger_disks / 2 >= 2 * entry
    assert bookie.journal_memory_mib // storage.journals >= entry, "0 would mean no limit at all"
    counted = broker.publish_buffer_mib + broker.entry_cache_mib + broker.reads_in_flight_mib
    assert counted + 2 * broker.bookie_lag_mib <= broker.direct_memory_mib * 3 / 4
    assert (broker.bookie_lag_mib > broker.publish_buffer_mib) == (ack < 3)
    assert min(broker.publish_buffer_mib, broker.reads_in_flight_mib) >= 2 * entry
    assert sizes.auto_recovery.direct_memory_mib >= 2 * entry * sizes.auto_recovery.entries_in_flight


def test_large_messages_do_not_cap_the_count_of_small_ones():
    # At 10 ms for each journal sync, that is 50,000 entries a second.
    assert sized(2048, 10 * MIB).bookie.adds_in_progress >= 500
    assert sized(8192, 10 * MIB).bookie.adds_in_progress >= 3000


def test_overriding_one_cache_derives_the_rest_again():
    plain, more = sized(8192).bookie, sized(8192, bookies={"dbStorage_writeCacheMaxSizeMb": 2000}).bookie
    assert more.write_cache_mib == 2000
    assert more.journal_memory_mib < plain.journal_memory_mib
    assert more.direct_memory_mib == plain.direct_memory_mib


def test_caches_above_direct_memory_are_refused():
    with pytest.raises(Refusal, match=r"spec.bookies.resources.limits.memory.*values in config.*works is \d+Mi"):
        sized(2048, bookies={"dbStorage_readAheadCacheMaxSizeMb": 1024})


def test_the_write_cache_stays_within_a_small_journal_disk():
    assert sized(65536, storage=Storage(1, 1024, 1)).bookie.write_cache_mib == 512


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ({"limits": {"cpu": 1}}, {"limits": {"cpu": "1000m"}, "requests": {"cpu": "1"}}),
        ({"limits": {"cpu": 0.5}}, {"limits": {"cpu": "500m"}}),
        ({"limits": {"cpu": "0.5"}}, {"limits": {"cpu": "500m"}}),
        ({"requests": {"cpu": 0.29}}, {"requests": {"cpu": "290m"}}),
        ({"limits": {"memory": "1.5Gi"}}, {"limits": {"memory": "1536Mi"}, "requests": {"memory": "1536Mi"}}),
        ({"requests": {"memory": "8G"}}, {"limits": {"memory": 8_000_000_000}}),
    ],
)
def test_spellings_of_resources_give_the_same_pod(written, clean):
    tiers = (
        ClusterSpec.model_validate({"version": "4.0.7", "brokers": {"resources": each}}).brokers
        for each in (written, clean)
    )
    first, second = (resources_of(Component.BROKER, tier) for tier in tiers)
    assert first == second
    assert first["requests"]["memory"] == first["limits"]["memory"]
