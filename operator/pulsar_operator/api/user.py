"""The spec of a PulsarUser, and the roles that the operator derives."""

from typing import Annotated, Literal

from pydantic import Field

from pulsar_operator.api.declared import InCluster, PulsarName, TopicName
from pulsar_operator.api.fields import Model, Object, ObjectName, duration_between
from pulsar_operator.api.names import OPERATOR

MAX_PERMISSIONS = 200
_PREFIXES = {"PulsarUser": f"{OPERATOR}-user.", "PulsarCluster": f"{OPERATOR}-peer."}


def role_of(obj: Object) -> str:
    """Of a user, or of a cluster towards its peers. With the UID in it, no later resource can have it again."""
    return _PREFIXES[obj["kind"]] + ".".join(obj["metadata"][key] for key in ("namespace", "name", "uid"))


def is_derived(role: str) -> bool:
    return role.startswith(tuple(_PREFIXES.values()))


class Permission(Model):
    tenant: PulsarName
    """The tenant's name in Pulsar."""
    namespace: PulsarName
    """The namespace's name in Pulsar, without the tenant."""
    topic: TopicName | None = None
    """Left out, every topic of the namespace; but under a delegation, `produce` covers only its PulsarTopics."""
    actions: list[Literal["produce", "consume"]] = Field(min_length=1, max_length=2)
    """`produce`, `consume` or both."""

    @property
    def path(self) -> str:
        return "/".join(filter(None, (self.tenant, self.namespace, self.topic)))


class UserSpec(InCluster):
    permissions: list[Permission] = Field(min_length=1, max_length=MAX_PERMISSIONS)
    """What it may do. To consume a PulsarTopic includes the use of its retry and dead-letter topics."""
    secret_name: ObjectName | None = None
    """The Secret to create, with `serviceUrl`, `webServiceUrl`, `token` and `ca.crt`. Left out, the resource's name."""
    token_lifetime: Annotated[str, *duration_between("1m", "3650d")] = "30d"
    """The token is renewed when half of this has passed."""
