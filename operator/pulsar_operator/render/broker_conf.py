"""The conf keys of brokers."""

from pulsar_operator.api.fields import MIB
from pulsar_operator.pki import tokens
from pulsar_operator.render.blueprint import CREDENTIALS, FILES, Blueprint, Keys
from pulsar_operator.sizing.broker import ENTRY_CACHE, PUBLISH_BUFFER, READS_IN_FLIGHT
from pulsar_operator.sizing.cluster import CHANNELS_KEY, REFRESH_KEY

BUNDLES_KEY = "defaultNumberOfNamespaceBundles"
ROLES_KEY, PROXY_ROLES_KEY = "superUserRoles", "proxyRoles"
HOLDERS = ("admin", "broker", "proxy")
NEARBY_GENERATIONS = 3
METRICS_ROLE = "pulsar-operator-metrics"
"""It has no rights. Any valid token may read the metrics."""

TLS_FILES: Keys = {
    "tlsCertificateFilePath": f"{CREDENTIALS}/tls.crt",
    "tlsKeyFilePath": f"{CREDENTIALS}/tls.key",
    "tlsTrustCertsFilePath": f"{CREDENTIALS}/ca.crt",
    "brokerClientTrustCertsFilePath": f"{CREDENTIALS}/ca.crt",
}
TOKENS: Keys = {
    "authenticationEnabled": True,
    "authenticateMetricsEndpoint": True,
    "authenticationProviders": "org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
    "tokenPublicKey": f"file://{CREDENTIALS}/token.pub",
    "tokenPublicAlg": tokens.ALGORITHM,
    "brokerClientAuthenticationPlugin": "org.apache.pulsar.client.impl.auth.AuthenticationToken",
    "brokerClientAuthenticationParameters": f"file://{CREDENTIALS}/token",
}


def superuser(generation: int, holder: str) -> str:
    """Pulsar can revoke a role but not a token, so each role has a generation."""
    return f"pulsar-operator-{holder}-{generation}"


def _superusers(cluster: Blueprint) -> Keys:
    """A proxy needs every right that it passes on. Its roles are always there, so that adding one restarts nothing."""
    generation = cluster.record.superuser_generation
    # They cannot be changed while a broker runs, and give no right by themselves.
    nearby = range(max(generation - NEARBY_GENERATIONS, 1), generation + NEARBY_GENERATIONS + 1)
    return {
        "authorizationEnabled": True,
        ROLES_KEY: ",".join(superuser(generation, holder) for holder in HOLDERS),
        PROXY_ROLES_KEY: ",".join(superuser(number, "proxy") for number in nearby),
        "authenticateOriginalAuthData": True,
    }


def _listeners(cluster: Blueprint) -> Keys:
    binary, web = cluster.endpoints
    if not cluster.spec.security.tls.enabled:
        return {"brokerServicePort": binary.port, "webServicePort": web.port}
    return TLS_FILES | {
        # Only an empty value closes a port.
        "brokerServicePort": "",
        "webServicePort": "",
        "brokerServicePortTls": binary.port,
        "webServicePortTls": web.port,
        "brokerClientTlsEnabled": True,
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


def broker_keys(cluster: Blueprint) -> Keys:
    sizes, quorum = cluster.sizes.broker, cluster.quorum
    return {
        "clusterName": cluster.record.layout.cluster_name,
        "metadataStoreUrl": f"zk:{cluster.zookeeper_servers()}",
        "internalListenerName": "internal",
        # Brokers without TLS can have a peer with it.
        "tlsHostnameVerificationEnabled": True,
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
        # Only these count ensemble changes.
        "bookkeeperClientExposeStatsToPrometheus": True,
        # A pod's own NIC reports no speed, or a wrong one.
        "loadBalancerOverrideBrokerNicSpeedGbps": 10,
        **_bookie_lag(cluster),
        **_listeners(cluster),
        **(TOKENS | _superusers(cluster) if cluster.spec.security.authentication.enabled else {}),
    }
