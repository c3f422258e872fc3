"""The policies that a namespace and a topic can both have. One that is left out is Pulsar's to decide."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, model_validator

from pulsar_operator.api.cluster import Quorum
from pulsar_operator.api.fields import MIB, Model, Size, amount, duration, rule, size_between, validations

UNLIMITED = -1
MOST = 2**31 - 1
LONGEST = "3650d"
_WORDS = ("unlimited", "infinite", "forever", "-1")
_IS_WORD = rf"string(self).matches('(?i)^\\s*(0|{'|'.join(_WORDS)})\\s*$')"
# A capital M is refused: whoever means months would keep minutes.
_IS_TIME = r"string(self).matches('^\\s*([0-9]{1,7}([.][0-9]+)? ?[smhdwSHDW]\\s*)+$')"
_IS_SIZE = "isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))"


def _schema(expression: str, cure: str) -> WithJsonSchema:
    rules = validations(rule(f"{_IS_WORD} || {expression}", cure))
    return WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 32} | rules)


def _word(value: str | int) -> int | None:
    return {"0": 0, **dict.fromkeys(_WORDS, UNLIMITED)}.get(str(value).strip().lower())


def _seconds(value: str | int) -> int:
    if (known := _word(value)) is not None:
        return known
    if duration(str(value)) > duration(LONGEST):
        raise ValueError(f"write at most {LONGEST}, or unlimited")
    return math.ceil(duration(str(value)).total_seconds())


def _bytes(value: str | int) -> int:
    if (known := _word(value)) is not None:
        return known
    if amount(value) > amount("1Pi"):
        raise ValueError("write at most 1Pi, or unlimited")
    return math.ceil(amount(value))


Seconds = Annotated[
    str | int,
    AfterValidator(_seconds),
    _schema(_IS_TIME, "write a time in s, m (minutes), h, d or w, such as 90m, 36h or 7d; or unlimited"),
]
Bytes = Annotated[
    str | int,
    AfterValidator(_bytes),
    _schema(_IS_SIZE, "write a size from 1Mi, with a unit such as Mi, Gi or G (GB is no unit); or unlimited"),
]


def _at_least_one(*names: str) -> ConfigDict:
    present = " || ".join(f"has(self.{name})" for name in names)
    return ConfigDict(json_schema_extra=validations(rule(present, f"give {' or '.join(names)}, or both")))


def _limit(value: str | int | None, unit: int = 1) -> int:
    """Rounded up, so that nothing goes sooner than was asked for."""
    return UNLIMITED if value in (None, UNLIMITED) else math.ceil(int(value or 0) / unit)


class Retention(Model):
    model_config = _at_least_one("time", "size")
    time: Seconds | None = None
    """How long acknowledged messages are kept, such as `7d`. Left out, `unlimited`."""
    size: Bytes | None = None
    """How much of them is kept for each topic or partition, such as `10Gi`. Left out, `unlimited`."""

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        if 0 in (self.time, self.size) and (self.time or self.size):
            raise ValueError("0 keeps nothing, whatever the other limit says: write unlimited to ignore one")
        return self

    @property
    def minutes(self) -> int:
        return 0 if self.size == 0 else _limit(self.time, 60)

    @property
    def mebibytes(self) -> int:
        return 0 if self.time == 0 else _limit(self.size, MIB)


class BacklogQuota(Model):
    model_config = _at_least_one("size", "time")
    size: Bytes | None = None
    """The most that may be unacknowledged, for each topic or partition. It must be below the retention's."""
    time: Seconds | None = None
    """The greatest age of an unacknowledged message. It must be below the retention's."""
    policy: Literal["Hold", "Reject", "Evict"] = "Hold"
    """Past the quota, producers wait or get an error; or the oldest messages are dropped unread."""

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        if 0 in (self.time, self.size):
            raise ValueError("a quota of 0 admits nothing: write unlimited, or leave it out")
        return self


class PerSecond(Model):
    model_config = _at_least_one("messagesPerSecond", "bytesPerSecond")
    messages_per_second: int | None = Field(None, ge=1, le=MOST)
    """Left out, no limit."""
    bytes_per_second: Annotated[Size, size_between("1Ki", "1Ti")] | None = None
    """Such as `10Mi`. Left out, no limit."""

    @property
    def limits(self) -> tuple[int, int]:
        size = int(amount(self.bytes_per_second)) if self.bytes_per_second else UNLIMITED
        return self.messages_per_second or UNLIMITED, size


class Policies(Model):
    retention: Retention | None = None
    """What is kept after every subscription has acknowledged it. The limit that is reached first holds."""
    message_ttl: Seconds | None = Field(None, alias="messageTTL")
    """Messages that nobody has acknowledged by this age are dropped, such as `36h`. `unlimited` and 0 mean never."""
    backlog_quota: BacklogQuota | None = None
    """How far the slowest subscription may fall behind."""
    deduplication: bool | None = None
    """Store a message once, however often its producer repeats it."""
    quorum: Quorum | None = None
    """For new ledgers."""
    publish_rate: PerSecond | None = None
    """For each topic or partition."""
    dispatch_rate: PerSecond | None = None
    """For each topic or partition, over all its subscriptions."""
    subscription_dispatch_rate: PerSecond | None = None
    """For each subscription."""
    max_unacked_messages_per_consumer: int | None = Field(None, ge=0, le=MOST)
    """A consumer that holds this many gets no more. 0 is no limit."""
    max_unacked_messages_per_subscription: int | None = Field(None, ge=0, le=MOST)
    """The same, for all consumers of a subscription together."""

    @model_validator(mode="after")
    def _quota_is_below_retention(self) -> Self:
        if (kept := self.retention) and (quota := self.backlog_quota):
            pairs = {"size": (quota.size, kept.mebibytes * MIB), "time": (quota.time, kept.minutes * 60)}
            for name, (limit, retained) in pairs.items():
                if 0 < retained <= _limit(limit):
                    raise ValueError(f"Pulsar wants backlogQuota.{name} below retention.{name}: change one of them")
        return self
