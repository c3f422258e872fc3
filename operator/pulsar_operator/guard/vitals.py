"""What one decision of the guard starts from."""

from dataclasses import dataclass, field
from datetime import datetime

from pulsar_operator.health.flows import Flows


@dataclass(frozen=True)
class Vitals:
    now: datetime
    flows: Flows = field(default_factory=dict)
    stored: float = 0
    """The bytes a second that the bookies take, counting one copy."""
    wait: float | None = None
    """The seconds that a small test message took, or has taken so far. None if none was sent."""
    signs: tuple[str, ...] = ()
    """Of stress, anywhere."""
    is_endangered: bool = False
    """Some of them threaten the cluster itself."""
