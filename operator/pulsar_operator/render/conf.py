"""The keys that go into each process's conf file. A start script adds those that differ from pod to pod."""

from collections.abc import Callable

from pulsar_operator.api.fields import MIB
from pulsar_operator.api.names import (
    HTTP_PORT,
    ZOOKEEPER_ELECTION_PORT,
    ZOOKEEPER_PORT,
    ZOOKEEPER_QUORUM_PORT,
    Component,
)
from pulsar_operator.api.record import Record
from pulsar_operator.pki import tokens
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.sizing.broker import ENTRY_CACHE, PUBLISH_BUFFER, READS_IN_FLIGHT
from pulsar_operator.sizing.budget import RECEIVE_BUFFER_BYTES, clamp
from pulsar_operator.sizing.cluster import CHANNELS_KEY, REFRESH_KEY

FILES = "/opt/pulsar-operator/pod"
CREDENTIALS = "/opt/pulsar-operator/credentials"
RECOVERY_DELAY_KEY = "lostBookieRecoveryDelay"
BUNDLES_KEY = "defaultNumberOfNamespaceBundles"
# The user's entries are added to the operator's.
_LISTS = ("superUserRoles", "authenticationProviders")

Keys = dict[str, str | int | float]


def superuser(record: Record, holder: str) -> str:
    """Pulsar can revoke a role but not a token, so each role has a generation."""
    return f"pulsar-operator-{holder}-{record.superuser_generation}"


def _zookeeper(cluster: Blueprint) -> Keys:
    servers: Keys = {
        f"server.{n}": f"{host}:{ZOOKEEPER_QUORUM_PORT}:{ZOOKEEPER_ELECTION_PORT}"
        for n, host in enumerate(cluster.zookeeper_hosts, 1)
    }
    # ZooKeeper turns a key that it does not know into a `zookeeper.` system property.
    return servers | {
        "clientPort": ZOOKEEPER_PORT,
        "standaloneEnabled": False,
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


def _bookie(cluster: Blueprint) -> Keys:
    sizes, storage = cluster.sizes.bookie, cluster.sizes.storage
    log_bytes = clamp(storage.ledger_mib // 64, 16, 1024) * MIB
    return _bookkeeper(cluster) | {
        "autoRecoveryDaemonEnabled": False,
        "ledgerStorageClass": "org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
        "journalSyncData": True,
        "persistBookieStatusEnabled": True,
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
        "journalMaxSizeMB": clamp(storage.journal_mib // 16, 32, 2048),
        "journalMaxBackups": 0,
        "logSizeLimit": log_bytes,
        "minUsableSizeForIndexFileCreation": log_bytes,
        "diskUsageLwmThreshold": 0.9,
        "readOnlyModeOnAnyDiskFullEnabled": True,
        "isThrottleByBytes": True,
        "compactionRateByBytes": 32 * MIB,
    }


def _auto_recovery(cluster: Blueprint) -> Keys:
    sizes = cluster.sizes.auto_recovery
    return _bookkeeper(cluster) | {
        RECOVERY_DELAY_KEY: 300,
        "replicationRateByBytes": 32 * MIB,
        "rereplicationEntryBatchSize": sizes.entries_in_flight,
        "inFlightReadEntryNumInLedgerChecker": sizes.entries_in_flight,
        "auditorMaxNumberOfConcurrentOpenLedgerOperations": 50,
        "allocatorPoolingConcurrency": 2,
        # The worker pauses this long for every open ledger that it defers, and each topic has one.
        "rwRereplicateBackoffMs": 250,
        "readEntryTimeoutSec": 30,
        "addEntryTimeoutSec": 30,
        "reppDnsResolverClass": "org.apache.pulsar.zookeeper.ZkBookieRackAffinityMapping",
    }


def _broker_listeners(cluster: Blueprint) -> Keys:
    binary, web = cluster.endpoints
    if not cluster.spec.security.tls.enabled:
        return {"brokerServicePort": binary.port, "webServicePort": web.port}
    return {
        # Only an empty value closes a port.
        "brokerServicePort": "",
        "webServicePort": "",
        "brokerServicePortTls": binary.port,
        "webServicePortTls": web.port,
        "tlsCertificateFilePath": f"{CREDENTIALS}/tls.crt",
        "tlsKeyFilePath": f"{CREDENTIALS}/tls.key",
        "tlsTrustCertsFilePath": f"{CREDENTIALS}/ca.crt",
        "tlsHostnameVerificationEnabled": True,
        "brokerClientTlsEnabled": True,
        "brokerClientTrustCertsFilePath": f"{CREDENTIALS}/ca.crt",
    }


def _broker_authentication(cluster: Blueprint) -> Keys:
    if not cluster.spec.security.authentication.enabled:
        return {}
    return {
        "authenticationEnabled": True,
        "authorizationEnabled": True,
        "authenticateMetricsEndpoint": True,
        "authenticationProviders": "org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
        "superUserRoles": ",".join(superuser(cluster.record, holder) for holder in ("admin", "broker")),
        "tokenPublicKey": f"file://{CREDENTIALS}/token.pub",
        "tokenPublicAlg": tokens.ALGORITHM,
        "brokerClientAuthenticationPlugin": "org.apache.pulsar.client.impl.auth.AuthenticationToken",
        "brokerClientAuthenticationParameters": f"file://{CREDENTIALS}/token",
    }


def _bookie_lag(cluster: Blueprint) -> Keys:
    lag = cluster.sizes.broker.bookie_lag_mib * MIB
    if not lag:
        return {}
    return {
        "bookkeeper_clientWriteBufferHighWaterMark": lag,
        "bookkeeper_clientWriteBufferLowWaterMark": lag // 2,
        # Any wait would hold up a thread that other topics share.
        "bookkeeper_waitTimeoutOnBackpressureMs": 0,
    }


def _broker(cluster: Blueprint) -> Keys:
    sizes, quorum = cluster.sizes.broker, cluster.quorum
    return {
        "clusterName": cluster.record.layout.cluster_name,
        "metadataStoreUrl": f"zk:{cluster.zookeeper_servers()}",
        "internalListenerName": "internal",
        "statusFilePath": f"{FILES}/broker.conf",
        "managedLedgerDefaultEnsembleSize": quorum.ensemble,
        "managedLedgerDefaultWriteQuorum": quorum.write,
        "managedLedgerDefaultAckQuorum": quorum.ack,
        "maxMessageSize": cluster.spec.max_message_bytes,
        "bookkeeper_nettyMaxFrameSizeBytes": cluster.sizes.frame.bytes,
        CHANNELS_KEY: cluster.sizes.channels_per_bookie,
        PUBLISH_BUFFER: sizes.publish_buffer_mib,
        ENTRY_CACHE: sizes.entry_cache_mib,
        READS_IN_FLIGHT: sizes.reads_in_flight_mib,
        "numIOThreads": sizes.io_threads,
        BUNDLES_KEY: 16,
        REFRESH_KEY: cluster.sizes.refresh_seconds,
        "statsUpdateInitialDelayInSecs": cluster.sizes.refresh_seconds,
        # A pod's own NIC reports no speed, or a wrong one.
        "loadBalancerOverrideBrokerNicSpeedGbps": 10,
        **_bookie_lag(cluster),
        **_broker_listeners(cluster),
        **_broker_authentication(cluster),
    }


_DERIVED: dict[Component, Callable[[Blueprint], Keys]] = {
    Component.ZOOKEEPER: _zookeeper,
    Component.BOOKIE: _bookie,
    Component.AUTO_RECOVERY: _auto_recovery,
    Component.BROKER: _broker,
}


def conf_keys(cluster: Blueprint, component: Component) -> dict[str, str]:
    derived = _DERIVED[component](cluster)
    ours = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in derived.items()}
    theirs = cluster.tier(component).config
    return ours | theirs | {key: f"{ours[key]},{theirs[key]}" for key in _LISTS if key in ours and theirs.get(key)}
