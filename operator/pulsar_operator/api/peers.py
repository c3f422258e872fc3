"""Who else a PulsarCluster deals with: `spec.peers` and `spec.delegations`."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from pulsar_operator.api.declared import ClusterKey, ClusterReference, PulsarName
from pulsar_operator.api.fields import Model, Object, ObjectName, checked, rule, validations

MAX_PEERS = 16
MAX_DELEGATIONS = 500

ClusterName = Annotated[
    str,
    Field(max_length=63),
    checked("self.matches('^[A-Za-z0-9][-_A-Za-z0-9]*$')", "use only letters, digits, - and _"),
]


def _url(schemes: str, example: str) -> tuple[object, ...]:
    spelling = rf"self.matches('^\\s*({schemes})://[-.\\w:,\\[\\]]+/?\\s*$')"
    return (
        Field(max_length=500),
        checked(spelling, f"write a URL such as {example}, without a path or a password"),
        AfterValidator(lambda text: text.strip().removesuffix("/")),
    )


_BY_URL = ("name", "serviceUrl", "webServiceUrl")


class Peer(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                f"has(self.cluster) ? !({' || '.join(f'has(self.{name})' for name in (*_BY_URL, 'secretName'))}) "
                f": {' && '.join(f'has(self.{name})' for name in _BY_URL)}",
                "give cluster alone; or name, serviceUrl and webServiceUrl, with secretName if it needs one",
            )
        )
    )
    cluster: ClusterReference | None = None
    """Another PulsarCluster. It must list this one too."""
    name: ClusterName | None = None
    """For any other peer, its own name in Pulsar."""
    service_url: Annotated[str, *_url("pulsar|pulsar[+]ssl", "pulsar+ssl://west.example:6651")] | None = None
    """Its URL for producers."""
    web_service_url: Annotated[str, *_url("https?", "https://west.example:8443")] | None = None
    """Its URL for the admin API."""
    secret_name: ObjectName | None = None
    """A Secret with a `token` that may produce there, and its `ca.crt` unless that is a public one."""


class PeerStatus(Model):
    name: str
    """Its name in Pulsar, or that of its PulsarCluster until that is known."""
    ready: bool
    """Whether a namespace can replicate to it."""
    message: str | None = None
    """What is missing."""


class Delegation(Model):
    namespace: ObjectName
    """A Kubernetes namespace."""
    tenants: list[PulsarName] = Field(min_length=1, max_length=32)
    """The tenants that resources in it may manage and use."""


def peer_clusters(cluster: Object) -> set[ClusterKey]:
    """The PulsarClusters that one lists. It holds even if the rest of its spec is refused."""
    references = (peer["cluster"] for peer in cluster["spec"].get("peers", []) if "cluster" in peer)
    return {ClusterReference(**each).key(cluster["metadata"]["namespace"]) for each in references}
