"""The `config` maps: any conf key but those that the operator owns."""

import re
from collections.abc import Callable
from typing import Any

from pulsar_operator.api.fields import Object

MAX_KEYS = 256
MAX_VALUE_LENGTH = 2048


def _owned(reason: str, keys: str) -> dict[str, str]:
    return dict.fromkeys(keys.split(), reason)


_WIRING = "the operator sets it, to connect the tiers"
_DURABILITY = "acknowledged messages could be lost"
_MEMORY = "the memory bounds depend on it"
_MESSAGE_SIZE = "set spec.maxMessageSize instead"

ZOOKEEPER = (
    _owned(
        _WIRING, "clientPort clientPortAddress dataDir dataLogDir quorumListenOnAllIPs 4lw.commands.whitelist skipACL"
    )
    | _owned(
        "set spec.zookeeper.replicas instead", "server. standaloneEnabled reconfigEnabled dynamicConfigFile peerType"
    )
    | _owned(_DURABILITY, "forceSync db.autocreate snapshot.trust.empty admin.restore.enabled")
)
AUTO_RECOVERY = (
    _owned(_WIRING, "metadataServiceUri zkServers zkLedgersRootPath httpServerEnabled httpServerPort")
    | _owned(_WIRING, "prometheusStatsHttpPort ledgerManagerFactoryClass ledgerManagerType")
    | _owned(_MESSAGE_SIZE, "nettyMaxFrameSizeBytes")
    | _owned(_MEMORY, "useV2WireProtocol")
    | _owned("it would load another file", "include includeoptional")
)
BOOKIE = (
    AUTO_RECOVERY
    | _owned(
        "it is part of a bookie's identity",
        "bookieId bookiePort advertisedAddress useHostNameAsBookieID useShortHostName listeningInterface "
        "journalDirectory journalDirectories ledgerDirectories indexDirectories allowStorageExpansion "
        "ledgerStorageClass",
    )
    | _owned(_DURABILITY, "journalSyncData journalWriteData dataIntegrityStampMissingCookies")
    | _owned(
        _MEMORY,
        "numAddWorkerThreads maxReadsInProgressLimit readWorkerThreadsThrottlingEnabled byteBufAllocatorSizeMax "
        "dbStorage_directIOEntryLogger entryLocationRocksdbConf ledgerMetadataRocksdbConf "
        "dbStorage_rocksDB_writeBufferSizeMB",
    )
    | _owned(
        "a bookie is made read-only before it stops, and must come back writable",
        "persistBookieStatusEnabled readOnlyModeEnabled",
    )
    | _owned("auto-recovery has its own pod, see spec.autoRecovery", "autoRecoveryDaemonEnabled")
)
_SECURITY = _owned(
    "set spec.security instead",
    "tlsCertificateFilePath tlsKeyFilePath tlsTrustCertsFilePath tlsHostnameVerificationEnabled "
    "tlsAllowInsecureConnection brokerClientTrustCertsFilePath authenticationEnabled authorizationEnabled "
    "tokenPublicKey tokenPublicAlg tokenSecretKey tokenAuthClaim "
    "brokerClientAuthenticationPlugin brokerClientAuthenticationParameters",
)
PROXY = (
    _owned(
        _WIRING,
        "brokerServiceURL brokerServiceURLTLS brokerWebServiceURL brokerWebServiceURLTLS metadataStoreUrl bindAddress "
        "advertisedAddress servicePort servicePortTls webServicePort webServicePortTls statusFilePath clusterName",
    )
    | _owned(_MESSAGE_SIZE, "maxMessageSize")
    | _SECURITY
    | _owned("set spec.security instead", "tlsEnabledInProxy tlsEnabledWithBroker forwardAuthorizationCredentials")
)
BROKER = (
    _owned(
        _WIRING,
        "metadataStoreUrl configurationMetadataStoreUrl bookkeeperMetadataServiceUri zookeeperServers "
        "configurationStoreServers advertisedAddress advertisedListeners internalListenerName bindAddress "
        "brokerServicePort brokerServicePortTls webServicePort webServicePortTls statusFilePath",
    )
    | _owned("set spec.clusterName instead", "clusterName")
    | _owned(_MESSAGE_SIZE, "maxMessageSize bookkeeper_nettyMaxFrameSizeBytes")
    | _owned(_MEMORY, "bookkeeperUseV2WireProtocol")
    | _owned(
        "set spec.quorum instead",
        "managedLedgerDefaultEnsembleSize managedLedgerDefaultWriteQuorum managedLedgerDefaultAckQuorum",
    )
    | _SECURITY
    | _owned("set spec.security instead", "tlsEnabled brokerClientTlsEnabled")
)


def schema(owned: dict[str, str]) -> Object:
    """CEL cannot see a map of mixed types. An enum refuses a key of any type, and its value shows in the error."""
    refused = {
        key: {"x-kubernetes-preserve-unknown-fields": True, "enum": [f"none; remove this key: {reason}"]}
        for key, reason in owned.items()
        if not key.endswith(".")
    }
    return {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "maxProperties": MAX_KEYS,
        "properties": refused,
    }


def _as_text(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError(f"{key} must be a string, number or boolean; write a key with dots on one line, a list as a,b")
    if len(text := str(value).strip()) > MAX_VALUE_LENGTH:
        raise ValueError(
            f"{key} is longer than {MAX_VALUE_LENGTH} characters; mount a file through podTemplate instead"
        )
    return text


def reader(owned: dict[str, str]) -> Callable[[Object], dict[str, str]]:
    def read(config: Object) -> dict[str, str]:
        for key in config:
            if not re.fullmatch(r"[\w.-]{1,200}", key, re.ASCII):
                raise ValueError(f"the key {key.split('=')[0][:200]!r} may hold only letters, digits, _ . and -")
            if key.startswith(("PULSAR_", "BOOKIE_")):
                raise ValueError(
                    f"{key} is a variable: write a conf key without PULSAR_PREFIX_, or use resources or jvmOptions"
                )
            if reason := owned.get(key) or owned.get(key[: key.find(".") + 1]):
                raise ValueError(f"remove {key}: {reason}")
        return {key: _as_text(key, value) for key, value in config.items() if value is not None}

    return read
