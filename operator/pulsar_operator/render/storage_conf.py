"""The conf keys of ZooKeeper, bookies and auto-recovery."""

from pulsar_operator.api.fields import MIB
from pulsar_operator.api.names import HTTP_PORT, ZOOKEEPER_PORT
from pulsar_operator.render.blueprint import FILES, Blueprint, Keys
from pulsar_operator.sizing.budget import RECEIVE_BUFFER_BYTES

RECOVERY_DELAY_KEY = "lostBookieRecoveryDelay"
RECOVERY_DELAY_SECONDS = 300


def zookeeper_keys(cluster: Blueprint) -> Keys:
    # ZooKeeper turns a key that it does not know into a `zookeeper.` system property.
    return {
        "clientPort": ZOOKEEPER_PORT,
        "standaloneEnabled": False,
        # Nothing in this store has an ACL, but for the list of voters.
        "reconfigEnabled": True,
        "skipACL": "yes",
        "quorumListenOnAllIPs": True,
        "forceSync": "yes",
        "db.autocreate": False,
        "snapshot.trust.empty": False,
        "admin.enableServer": False,
        "admin.restore.enabled": False,
        "4lw.commands.whitelist": "srvr,mntr,ruok",
        "electionPortBindRetry": 0,
        "fastleader.maxNotificationInterval": 1000,
        "autopurge.purgeInterval": 1,
        "autopurge.snapRetainCount": 3,
    }


def _bookkeeper(cluster: Blueprint) -> Keys:
    return {
        # Any other form of URI silently turns racks off, and a comma would make it a list.
        "metadataServiceUri": f"metadata-store:zk:{cluster.zookeeper_servers(';')}",
        "nettyMaxFrameSizeBytes": cluster.sizes.frame.bytes,
        "useV2WireProtocol": True,
        "allocatorExitOnOutOfMemory": True,
        "httpServerEnabled": True,
        "httpServerPort": HTTP_PORT,
    }


def bookie_keys(cluster: Blueprint) -> Keys:
    sizes = cluster.sizes.bookie
    return _bookkeeper(cluster) | {
        "autoRecoveryDaemonEnabled": False,
        "ledgerStorageClass": "org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
        "journalSyncData": True,
        "persistBookieStatusEnabled": False,
        # Memory
        "dbStorage_writeCacheMaxSizeMb": sizes.write_cache_mib,
        "dbStorage_readAheadCacheMaxSizeMb": sizes.read_cache_mib,
        "dbStorage_readAheadCacheBatchBytesSize": 2 * cluster.sizes.frame.bytes,
        "journalMaxMemorySizeMb": sizes.journal_memory_mib,
        "maxAddsInProgressLimit": sizes.adds_in_progress,
        "serverNumIOThreads": sizes.io_threads,
        "allocatorPoolingConcurrency": sizes.io_threads,
        "numReadWorkerThreads": sizes.read_threads,
        "numHighPriorityWorkerThreads": sizes.recovery_threads,
        "byteBufAllocatorSizeMax": RECEIVE_BUFFER_BYTES,
        "entryLocationRocksdbConf": f"{FILES}/entry_location_rocksdb.conf",
        "ledgerMetadataRocksdbConf": f"{FILES}/ledger_metadata_rocksdb.conf",
        # A rejected add starts an ensemble change, so a busy bookie pushes back through TCP instead.
        "numAddWorkerThreads": 0,
        "dbStorage_maxThrottleTimeMs": 20_000,
        # A limit on reads can deadlock the bookie; the read threads bound them.
        "maxReadsInProgressLimit": 0,
        "readWorkerThreadsThrottlingEnabled": True,
        # Disks
        "journalMaxBackups": 0,
        "diskUsageLwmThreshold": 0.9,
        "readOnlyModeOnAnyDiskFullEnabled": True,
        "isThrottleByBytes": True,
        "compactionRateByBytes": 32 * MIB,
    }


def auto_recovery_keys(cluster: Blueprint) -> Keys:
    sizes = cluster.sizes.auto_recovery
    return _bookkeeper(cluster) | {
        RECOVERY_DELAY_KEY: RECOVERY_DELAY_SECONDS,
        "replicationRateByBytes": 32 * MIB,
        "rereplicationEntryBatchSize": sizes.entries_in_flight,
        "inFlightReadEntryNumInLedgerChecker": sizes.entries_in_flight,
        "auditorMaxNumberOfConcurrentOpenLedgerOperations": 50,
        "allocatorPoolingConcurrency": 2,
        # The worker pauses this long for every open ledger that it defers, and each topic has one.
        "rwRereplicateBackoffMs": 250,
        # A writer leaves a lost bookie at its next message, so a ledger that still has it is idle.
        "openLedgerRereplicationGracePeriod": 5000,
        "readEntryTimeoutSec": 30,
        "addEntryTimeoutSec": 30,
        "reppDnsResolverClass": "org.apache.pulsar.zookeeper.ZkBookieRackAffinityMapping",
    }
