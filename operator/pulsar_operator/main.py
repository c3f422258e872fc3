"""The `pulsar-operator` command."""

import asyncio
import logging
import os
import socket

import click

API_SERVICE = "kubernetes.default.svc"


def _dns_domain() -> str:
    try:
        canonical = socket.getaddrinfo(API_SERVICE, None, flags=socket.AI_CANONNAME)[0][3]
    except OSError:
        canonical = ""
    if not canonical.startswith(f"{API_SERVICE}."):
        raise click.UsageError(f"{API_SERVICE} does not resolve here: give --dns-domain (the chart's dnsDomain)")
    return canonical.removeprefix(f"{API_SERVICE}.")


@click.command(context_settings={"auto_envvar_prefix": "PULSAR_OPERATOR", "show_default": True})
@click.option("--namespace", default="pulsar-operator", help="The operator's own namespace, which holds its Lease.")
@click.option("--watch-namespace", multiple=True, help="Serve this namespace; may be repeated. Left out, all of them.")
@click.option("--pulsar-repository", default="apachepulsar/pulsar", help="Where Pulsar images come from.")
@click.option("--dns-domain", help="The DNS domain of Kubernetes. Left out, it is detected.")
@click.option("--port", default=8080, help="For /healthz, /readyz and /metrics.")
@click.version_option(package_name="pulsar-operator")
def main(
    namespace: str, watch_namespace: tuple[str, ...], pulsar_repository: str, dns_domain: str | None, port: int
) -> None:
    """Run Apache Pulsar clusters from PulsarCluster resources."""
    # Imported late, so that --help is quick.
    from kubernetes.aio.config import ConfigException

    from pulsar_operator.runtime.process import Settings, serve

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("pulsar_operator").setLevel(logging.INFO)
    for chatty in ("kazoo", "kopf._core.reactor.running"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    domain = (dns_domain or _dns_domain()).strip().strip(".").lower()
    try:
        asyncio.run(serve(Settings(namespace, watch_namespace, pulsar_repository, domain, port)))
    except ConfigException as error:
        raise click.ClickException(f"no way to reach Kubernetes; set KUBECONFIG, or run in a pod ({error})") from None
    # Python would wait for kopf's thread pool, which can be in the middle of a long retry.
    os._exit(0)
