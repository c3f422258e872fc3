"""What tenants, namespaces, topics and users share as resources."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from pulsar_operator.api.fields import Model, Object, ObjectName, checked
from pulsar_operator.api.names import GROUP

TENANT, NAMESPACE, TOPIC, USER = DECLARED_KINDS = ("PulsarTenant", "PulsarNamespace", "PulsarTopic", "PulsarUser")
FINALIZER = f"{GROUP}/delete-in-pulsar"
SYSTEM_TENANT = "pulsar"
MAX_NAME_LENGTH = 200

ClusterKey = tuple[str, str]
"""Namespace and name."""


class ResourceKey(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ResourceKey":
        return cls(obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


_IS_NAME = r"self.matches('^[-=:\\w][-=:.\\w]*$') && !self.startsWith('__')"
PulsarName = Annotated[
    str,
    Field(max_length=MAX_NAME_LENGTH),
    checked(
        _IS_NAME,
        "write one name of letters, digits and - _ = : . without a slash, a space or a line break; "
        "it cannot start with a dot, nor with __ as Pulsar's own do",
    ),
]
TopicName = Annotated[
    str,
    Field(max_length=MAX_NAME_LENGTH),
    checked(
        f"{_IS_NAME} && !self.matches('-partition-[0-9]+$')",
        "write the topic's own name, without persistent://, tenant, namespace or -partition-N: "
        "letters, digits and - _ = : . and at the start no dot or __",
    ),
]


class ClusterReference(Model):
    name: ObjectName
    """The name of a PulsarCluster."""
    namespace: ObjectName | None = None
    """Its Kubernetes namespace. Left out, that of this resource."""

    def key(self, own_namespace: str) -> ClusterKey:
        return self.namespace or own_namespace, self.name


class InCluster(Model):
    cluster: ClusterReference
    """Fixed at creation."""


class Declared(InCluster):
    name: PulsarName | None = None
    """The name in Pulsar. Left out, the resource's. Fixed at creation."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """Whether deleting the resource also deletes it in Pulsar, with its messages."""


def cluster_of(obj: Object) -> ClusterKey:
    reference = obj["spec"]["cluster"]
    return reference.get("namespace") or obj["metadata"]["namespace"], reference["name"]


def path_of(obj: Object) -> str:
    """`tenant`, `tenant/namespace` or `tenant/namespace/topic`. It holds even if the rest of the spec is refused."""
    spec = obj["spec"]
    parts = (spec.get("tenant"), spec.get("namespace"), spec.get("name") or obj["metadata"]["name"])
    return "/".join(filter(None, parts))


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def tenant_of(path: str) -> str:
    return path.partition("/")[0]


def is_topic_path(path: str) -> bool:
    return path.count("/") == 2


def partitions_of(topic: str, count: int) -> list[str]:
    return [f"{topic}-partition-{n}" for n in range(count)]


def is_leaving(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]
