"""From a finding to a condition."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pulsar_operator.api.status import Condition

MAX_MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class Finding:
    holds: bool | None
    reason: str
    message: str = ""


def condition(name: str, finding: Finding, before: Condition | None, generation: int, now: datetime) -> Condition:
    status: Literal["True", "False", "Unknown"] = (
        "Unknown" if finding.holds is None else "True" if finding.holds else "False"
    )
    return Condition(
        type=name,
        status=status,
        reason=finding.reason,
        message=finding.message[:MAX_MESSAGE_LENGTH],
        observed_generation=generation,
        last_transition_time=before.last_transition_time if before and before.status == status else f"{now:%FT%TZ}",
    )
