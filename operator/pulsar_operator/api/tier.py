"""What the spec of every tier has."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from pulsar_operator.api import config_keys
from pulsar_operator.api.fields import Cpu, Model, Object, Size, rule, size_between, validations

MEMORY_FLAG = (
    "-X(m[snx]|ss)|-XX:((Max|Initial|Min|SoftMax)(HeapSize|RAM)|MaxDirectMemorySize|(Max)?NewSize|Flags|VMOptionsFile)"
    "|-Dio.netty.maxDirectMemory"
)

JvmOption = Annotated[
    str,
    Field(
        max_length=512,
        json_schema_extra=validations(
            rule(r"self.matches('^-\\S+$')", "write one flag for each list item, starting with - and without spaces"),
            rule(f"!self.matches('^({MEMORY_FLAG})')", "remove this flag: memory follows from resources.limits.memory"),
        ),
    ),
]


def config_without(owned: dict[str, str]) -> Any:
    return BeforeValidator(config_keys.reader(owned)), WithJsonSchema(config_keys.schema(owned))


CONFIG = "Keys of `{}`, as strings, numbers or booleans. Keys that the operator owns are refused."


class Amounts(Model):
    cpu: Cpu | None = None
    """Cores, such as `2`, `0.5` or `500m`."""
    memory: Annotated[Size, size_between("128Mi", "1Ti")] | None = None
    """Such as `8Gi`, `1.5Gi` or `8G`."""
    ephemeral_storage: Annotated[Size, size_between("128Mi", "1Pi")] | None = Field(None, alias="ephemeral-storage")
    """Scratch space on the node."""


class Resources(Model):
    requests: Amounts | None = None
    """What the scheduler reserves. A request that is left out equals its limit."""
    limits: Amounts | None = None
    """The memory limit decides every JVM size. If it is left out, it equals the request."""


class PodMetadata(Model):
    labels: dict[str, str] | None = None
    """Extra labels."""
    annotations: dict[str, str] | None = None
    """Extra annotations."""


class PodTemplate(Model):
    metadata: PodMetadata | None = None
    """Added to the pod's own."""
    spec: Object | None = None
    """Part of a pod spec. Lists of named things merge by name; other lists replace ours."""


class Tier(Model):
    resources: Resources | None = None
    """Heap, direct memory, caches and thread pools follow from these."""
    jvm_options: list[JvmOption] = Field(default_factory=list, max_length=64)
    """Extra JVM flags, one for each item. Memory flags are refused."""
    pod_template: PodTemplate | None = None
    """Merged over the generated pod."""
    config: dict[str, str] = Field(default_factory=dict)
