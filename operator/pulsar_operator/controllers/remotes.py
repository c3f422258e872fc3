"""Reads what a cluster needs of its peers."""

from http import HTTPStatus

from pulsar_operator.api.declared import ClusterKey
from pulsar_operator.api.names import Names
from pulsar_operator.api.observation import Observation, Remote, secret_data
from pulsar_operator.api.peers import peer_clusters
from pulsar_operator.kube.client import ApiError, Kube


async def _secret(kube: Kube, namespace: str, name: str) -> dict[str, bytes]:
    return secret_data(await kube.get("Secret", namespace, name) or {})


async def _remote(kube: Kube, own: ClusterKey, key: ClusterKey) -> Remote | None:
    if not (resource := await kube.get("PulsarCluster", *key)):
        return None
    # Only its own list of peers can open a cluster's keys to another.
    if own not in peer_clusters(resource):
        return Remote(resource)
    names = Names(key[1], key[0], "")
    keys = await _secret(kube, key[0], names.keys_secret)
    return Remote(resource, await _secret(kube, key[0], names.admin_secret), keys.get("token.key", b""))


async def observe_peers(kube: Kube, seen: Observation) -> None:
    own = seen.names.namespace, seen.names.name
    for key in peer_clusters(seen.resource) - {own}:
        try:
            if remote := await _remote(kube, own, key):
                seen.remotes[key] = remote
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
