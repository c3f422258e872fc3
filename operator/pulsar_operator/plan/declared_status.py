"""The status of a tenant, namespace, topic or user after a pass, and the Events that it deserves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pulsar_operator.api.actions import Announce
from pulsar_operator.api.declared import is_leaving
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object
from pulsar_operator.api.status import Condition
from pulsar_operator.plan.conditions import Finding, condition

_COMMON = ("Ready", "Reconciling", "Stalled")


@dataclass(frozen=True)
class Outcome:
    status: Object
    obstacle: Waiting | Refusal | None
    findings: Mapping[str, Finding] | None = None
    """The kind's own conditions. None leaves them as they are."""
    changes: Sequence[str] = ()
    news: Sequence[Announce] = field(default_factory=list)


def _conditions(status: Object) -> dict[str, Object]:
    return {each["type"]: each for each in status.get("conditions", [])}


def holds(resource: Object, name: str) -> bool:
    return bool(_conditions(resource.get("status", {})).get(name, {}).get("status") == "True")


def is_settled(resource: Object) -> bool:
    is_current = resource.get("status", {}).get("observedGeneration") == resource["metadata"]["generation"]
    return is_current and holds(resource, "Ready") and not is_leaving(resource)


def _findings(resource: Object, obstacle: Waiting | Refusal | None) -> dict[str, Finding]:
    nothing = Finding(False, "NothingToDo")
    if not obstacle:
        settled = Finding(False, "Settled", "Everything is as the spec says")
        return dict(zip(_COMMON, (Finding(True, "InPulsar"), settled, nothing), strict=True))
    cure = ". To keep it and go on, set deletionPolicy to Retain" * is_leaving(resource)
    unready, cause = (Finding(each, obstacle.reason, f"{obstacle}{cure}") for each in (False, True))
    rest = (cause, nothing) if isinstance(obstacle, Waiting) else (Finding(False, "Stalled", cause.message), cause)
    return dict(zip(_COMMON, (unready, *rest), strict=True))


def status_after(resource: Object, outcome: Outcome, now: datetime) -> Object:
    generation = resource["metadata"]["generation"]
    before = {name: Condition(**each) for name, each in _conditions(resource.get("status", {})).items()}
    findings = _findings(resource, outcome.obstacle) | dict(outcome.findings or {})
    after = {name: condition(name, each, before.get(name), generation, now) for name, each in findings.items()}
    conditions = [each.dump() for each in (before | after if outcome.findings is None else after).values()]
    status = outcome.status | {"observedGeneration": generation, "conditions": conditions}
    return {key: value for key, value in status.items() if value not in (None, [])}


def announcements(resource: Object, status: Object, outcome: Outcome) -> Iterator[Announce]:
    before = _conditions(resource.get("status", {}))
    for name, each in _conditions(status).items():
        was = before.get(name, {})
        is_new = (was.get("status"), was.get("reason")) != (each["status"], each["reason"])
        if name in ("Stalled", "DeadLetters") and each["status"] == "True" and is_new:
            yield Announce(each["reason"], each["message"], warning=True)
    if outcome.changes and is_settled(resource) and not outcome.obstacle:
        yield Announce("DriftRepaired", f"Changed in Pulsar, and put back: {', '.join(outcome.changes[:10])}", True)
    yield from outcome.news
