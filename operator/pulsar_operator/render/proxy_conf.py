"""The conf keys of proxies. They find brokers through the Service, and need no ZooKeeper."""

from pulsar_operator.render.blueprint import FILES, Blueprint, Keys
from pulsar_operator.render.broker_conf import TLS_FILES, TOKENS


def _both_sides(cluster: Blueprint) -> Keys:
    (binary, web), (binary_url, web_url) = cluster.endpoints, cluster.urls.values()
    if not cluster.spec.security.tls.enabled:
        return {
            "servicePort": binary.port,
            "webServicePort": web.port,
            "brokerServiceURL": binary_url,
            "brokerWebServiceURL": web_url,
        }
    return TLS_FILES | {
        "servicePort": "",
        "webServicePort": "",
        "servicePortTls": binary.port,
        "webServicePortTls": web.port,
        "brokerServiceURLTLS": binary_url,
        "brokerWebServiceURLTLS": web_url,
        "tlsEnabledWithBroker": True,
        "tlsHostnameVerificationEnabled": True,
    }


def proxy_keys(cluster: Blueprint) -> Keys:
    # Brokers decide what each client may do, by its own token.
    tokens = TOKENS | {"forwardAuthorizationCredentials": True}
    return {
        "clusterName": cluster.record.layout.cluster_name,
        "statusFilePath": f"{FILES}/proxy.conf",
        "maxMessageSize": cluster.sizes.frame.message_bytes,
        # A client names the host to which the proxy connects, with its own token.
        "brokerProxyAllowedHostNames": ",".join(f"*.{domain}" for domain in cluster.names.broker_domains),
        "brokerProxyAllowedTargetPorts": cluster.endpoints[0].port,
        **_both_sides(cluster),
        **(tokens if cluster.spec.security.authentication.enabled else {}),
    }
