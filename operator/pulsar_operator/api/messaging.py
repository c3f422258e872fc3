"""The specs of PulsarTenant, PulsarNamespace and PulsarTopic."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pulsar_operator.api.declared import Declared, PulsarName, TopicName
from pulsar_operator.api.fields import Model, Size, checked, keyed_by, size_between
from pulsar_operator.api.peers import MAX_PEERS, ClusterName
from pulsar_operator.api.policies import Policies

MAX_PARTITIONS = 1024
MAX_SUBSCRIPTIONS = 100
DEAD_LETTER_SUBSCRIPTION = "dead-letters"


class TenantSpec(Declared):
    admin_roles: list[Annotated[str, Field(min_length=1, max_length=400), AfterValidator(str.strip)]] | None = Field(
        None, max_length=100
    )
    """Roles that may administer the tenant. Only in the cluster's own Kubernetes namespace."""


class AutoTopicCreation(Model):
    enabled: bool = True
    """Whether a client creates a topic by using it."""
    partitions: int = Field(0, ge=0, le=MAX_PARTITIONS)
    """Of such a topic. With 0 it is not partitioned."""


class NamespaceSpec(Policies, Declared):
    tenant: PulsarName
    """The tenant's name in Pulsar. Fixed at creation."""
    bundles: int | None = Field(None, ge=1, le=1024)
    """The fewest bundles. Pulsar can split them but never merge them. Left out, 16, or more under an autoscaler."""
    auto_topic_creation: AutoTopicCreation | None = None
    """Left out, the brokers' setting, which is on."""
    replication_clusters: list[ClusterName] | None = Field(None, max_length=MAX_PEERS + 1)
    """Peers of the cluster that get a copy of each message, by their names in Pulsar. The local one is always added."""


class Letters(Model):
    topic: TopicName | None = None
    """A topic of the same namespace. Left out, the names that Pulsar's clients choose by default."""


class Replay(Model):
    id: Annotated[
        str,
        Field(max_length=63),
        checked(r"self.matches('^[-.\\w]+$')", "use only letters, digits and - _ . and put a number in quotes"),
    ]
    """Each id is replayed once. Change it to replay again."""
    to: str = Field(max_length=64)
    """An age such as `2h`, a time with its zone, a message id, `earliest` or `latest`."""


class Subscription(Model):
    name: PulsarName
    """As consumers give it."""
    start_at: Literal["Earliest", "Latest"] = "Earliest"
    """Where it begins, if it does not exist yet."""
    dead_letter: Letters | None = None
    """Create the dead-letter topic, keep its messages, and raise the alarm at the first."""
    retry: Letters | None = None
    """Create the retry topic, with a subscription of this name."""
    replay: Replay | None = None
    """Move the subscription, once."""


class TopicSpec(Policies, Declared):
    name: TopicName | None = None
    """The name in Pulsar. Left out, the resource's. Fixed at creation."""
    tenant: PulsarName
    """The tenant's name in Pulsar. Fixed at creation."""
    namespace: PulsarName
    """The namespace's name in Pulsar, without the tenant. Fixed at creation."""
    partitions: int | None = Field(None, ge=0, le=MAX_PARTITIONS)
    """It can only grow, and not from 0, which is no partitioning. Left out, what exists, or else 0."""
    max_message_size: Annotated[Size, size_between("1Ki", "256Mi")] | None = None
    """A limit below the cluster's."""
    subscriptions: Annotated[list[Subscription], keyed_by("name")] = Field(
        default_factory=list, max_length=MAX_SUBSCRIPTIONS
    )
    """They are created ahead of their consumers. One that is removed from here stays in Pulsar."""
