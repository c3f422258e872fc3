"""`spec.guard`, `status.guard`, and what the guard stores while it holds anything."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from pulsar_operator.api.fields import Model, Size, amount, checked, rule, size_between, validations

MAX_LIMITS = 100
TOPIC_SCHEME = "persistent://"
HELD_KEY = "guard.json"


def base_topic(name: str) -> str:
    """A policy belongs to a partitioned topic as a whole."""
    return re.sub(r"-partition-\d+$", "", name)


def is_topic(target: str) -> bool:
    """A target of a cap is a topic's full name, or `tenant/namespace`."""
    return target.startswith(TOPIC_SCHEME)


def is_system_topic(name: str) -> bool:
    return "/__" in name


def namespace_of(target: str) -> str:
    return "/".join(target.removeprefix(TOPIC_SCHEME).split("/")[:2])


def _full_topic(text: str) -> str:
    name = text.strip().removeprefix(TOPIC_SCHEME)
    return base_topic(TOPIC_SCHEME + (name if "/" in name else f"public/default/{name}"))


_PART = r"[-=:\\w][-=:.\\w]*"


class Limit(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("!has(self.topic) || !has(self.__namespace__)", "give a namespace or a topic, but not both", ".topic")
        )
    )
    namespace: (
        Annotated[
            str,
            Field(max_length=255),
            checked(rf"self.matches('^\\s*{_PART}/{_PART}\\s*$')", "write tenant/namespace, such as public/default"),
            AfterValidator(str.strip),
        ]
        | None
    ) = None
    """It holds for each topic in this `tenant/namespace`. With no `topic` either, for each topic of the cluster."""
    topic: (
        Annotated[
            str,
            Field(max_length=500),
            checked(
                rf"self.matches('^\\s*((persistent://)?{_PART}/{_PART}/)?[^/.\\s][^/]*$')",
                "write the name of a persistent topic, such as persistent://public/default/orders",
            ),
            AfterValidator(_full_topic),
        ]
        | None
    ) = None
    """It holds for this topic. Only this kind of limit needs working bookies."""
    bytes_per_second: Annotated[Size, size_between("1Ki", "1Ti")]
    """What may be published to one topic or partition, such as `10Mi`."""


class Guard(Model):
    enabled: bool = True
    """Set to false to switch it off. `limits` hold either way."""
    limits: list[Limit] = Field(default_factory=list, max_length=MAX_LIMITS)
    """Caps that you set by hand."""

    @property
    def caps(self) -> dict[str, int]:
        """By target, with "" for the whole cluster. Of two for one target, the lower holds."""
        pairs = [(each.topic or each.namespace or "", int(amount(each.bytes_per_second))) for each in self.limits]
        return dict(sorted(pairs, reverse=True))


class GuardStatus(Model):
    state: Literal["Watching", "Capping", "SlowStorage", "Off"]
    """`Capping` slows topics down. `SlowStorage` means that clients wait, and that no topic is to blame."""
    message: str | None = None
    """What it saw, what it did, and what you can do."""
    since: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When it stepped in."""
    bytes_per_second: int | None = None
    """The cap on each of the topics."""
    topic_count: int | None = None
    """How many topics and partitions it slows down."""
    topics: list[str] | None = None
    """The first ten of them."""
    scope: Literal["Topic", "Namespace", "Cluster"] | None = None
    """The widest kind of policy that carries the cap."""
    pending_limits: list[str] | None = None
    """The targets of `spec.guard.limits` that Pulsar has not taken: they do not exist, or cannot be stored."""

    @property
    def is_engaged(self) -> bool:
        return self.state in ("Capping", "SlowStorage")


class Rate(Model):
    """Pulsar's publish rate. A part that is not positive sets no limit."""

    model_config = ConfigDict(extra="ignore")
    messages: int = Field(-1, alias="publishThrottlingRateInMsg")
    size: int = Field(-1, alias="publishThrottlingRateInByte")


class Throttle(Model):
    budget: float
    """The bytes a second that all topics together may publish."""
    ceiling: float
    """The rate at which clients were last harmed."""
    has_met_ceiling: bool = False
    """They were harmed there again. The first reading of it is rough."""
    cap: int
    culprits: dict[str, datetime]
    """When each topic last pushed against the cap."""
    began: datetime
    changed: datetime
    harmed_since: datetime | None = None
    """None while clients are served well."""
    message_size: int
    """The largest of the culprits' averages."""


class Episode(Model):
    since: datetime
    harmed: datetime
    """When a client last waited too long."""
    wait: float
    signs: tuple[str, ...]
    throttle: Throttle | None = None


class Held(Model):
    """Each change is stored here before it is made. Its format is a promise."""

    format: Literal[1] = 1
    theirs: dict[str, Rate | Literal["unset"]] = Field(default_factory=dict)
    """The user's own publish rate, for each target that may carry a cap."""
    limits: dict[str, int] = Field(default_factory=dict)
    compaction: tuple[str, ...] = ()
    """Bookie pods whose compaction may be suspended."""
    episode: Episode | None = None
    short_since: datetime | None = None
    """When auto-recovery was first held back from the present lack of copies."""


@dataclass(frozen=True)
class GuardReport:
    """What a pass needs to know."""

    status: GuardStatus | None = None
    holds_work: bool = False
    """Scale-in should wait."""
    holds_recovery: bool = False
    cluster_cap: int | None = None

    @property
    def holds_rolls(self) -> bool:
        """Where no topic is to blame, an edit may be the cure."""
        return self.holds_work and bool(self.status and self.status.state == "Capping")
