"""The status of tenants, namespaces, topics and users."""

from typing import Annotated

from pydantic import Field

from pulsar_operator.api.fields import Model, keyed_by
from pulsar_operator.api.status import Condition


class DeclaredStatus(Model):
    observed_generation: int = -1
    """The last generation that the operator has looked at."""
    conditions: Annotated[list[Condition], keyed_by("type")] | None = None
    """`Ready`, `Reconciling` and `Stalled`; and `DeadLetters` on a topic that declares any."""
    name: str | None = None
    """The full name, once it exists in Pulsar. For a user, its role."""
    managed: list[str] | None = None
    """The fields that the operator has set, and unsets when they leave the spec."""


class ReplicationStatus(Model):
    cluster: str
    """The peer."""
    backlog: int
    """The entries that wait for it, over all loaded topics. What is merely on its way is left out."""
    disconnected_topics: int
    """The topics that have a backlog and no connection to it."""


class NamespaceStatus(DeclaredStatus):
    replication: list[ReplicationStatus] | None = None
    """For each peer that it replicates to."""


class SubscriptionStatus(Model):
    name: str
    """The subscription."""
    dead_letters: int | None = None
    """The entries in its dead-letter topics that nobody has acknowledged."""
    replayed: str | None = None
    """The id of the replay that has been done."""


class TopicStatus(DeclaredStatus):
    partitions: int | None = None
    """As Pulsar has them."""
    subscriptions: list[SubscriptionStatus] | None = None
    """Those of the spec."""


class UserStatus(DeclaredStatus):
    secret_name: str | None = None
    """The Secret, once it exists."""
    token_expires: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When the token in it does."""
