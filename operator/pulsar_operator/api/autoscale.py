"""`spec.brokers.autoscale`, and what the status says about it."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from pulsar_operator.api.fields import Model, duration_between, rule, validations
from pulsar_operator.api.window import MAX_WINDOWS, Window

MAX_BROKERS = 200


class Schedule(Window):
    min: int = Field(ge=1, le=MAX_BROKERS)
    """The fewest brokers meanwhile."""


class Autoscale(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("self.min <= self.max", "min cannot exceed max: lower min or raise max", ".min"),
            rule(
                "!has(self.schedules) || self.schedules.all(schedule, schedule.min <= self.max)",
                "a schedule's min cannot exceed max: lower it or raise max",
                ".schedules",
            ),
        )
    )
    min: int = Field(ge=1, le=MAX_BROKERS)
    """The fewest brokers."""
    max: int = Field(ge=1, le=MAX_BROKERS)
    """The most brokers."""
    backlog_seconds: int = Field(30, ge=1, le=86400)
    """How far consumers may lag: a subscription's backlog divided by its arrival rate."""
    schedules: list[Schedule] = Field(default_factory=list, max_length=MAX_WINDOWS)
    """Known peaks. Their brokers start five minutes early."""
    mode: Literal["Auto", "Recommend"] = "Auto"
    """`Recommend` only reports, and leaves the count to `replicas`."""
    scale_in_after: Annotated[str, *duration_between("10s", "7d")] = "10m"
    """How long fewer brokers must have been enough before one is removed."""


class Backlog(Model):
    topic: str
    """The topic, or its partition."""
    subscription: str
    """The subscription's name."""
    cause: str
    """Why it lags, as one word."""
    messages: int
    """The backlog, estimated from its entries."""
    seconds: int | None = None
    """The backlog divided by the arrival rate. Absent while nothing arrives or leaves."""


class AutoscaleStatus(Model):
    replicas: int
    """The brokers that should run now."""
    recommended: int
    """The brokers that the load and the schedules call for, within `min` and `max`."""
    reason: str
    """The last decision, as one word."""
    message: str
    """The last decision, and the figures behind it."""
    time: str = Field(json_schema_extra={"format": "date-time"})
    """When these figures were taken. The metrics have the current ones."""
    cause: str | None = None
    """The cause of the worst backlog."""
    backlogs: list[Backlog] | None = None
    """The subscriptions that lag most."""
    demand: int | None = None
    """Messages a second that clients publish and could receive. Each 16 KiB counts as one more."""
    capacity: int | None = None
    """What one broker was seen to carry at most, in the unit of `demand`."""
    stuck_at: int | None = None
    """Set while added brokers do not help: what all brokers then delivered, in the unit of `demand`."""
