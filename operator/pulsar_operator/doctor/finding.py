"""One thing that is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from pulsar_operator.api.fields import MIB

MOST_EVIDENCE = 5


@dataclass(frozen=True)
class Finding:
    name: str
    summary: str
    evidence: list[str]
    cure: str


def found(name: str, summary: str, evidence: Iterable[str], cure: str) -> list[Finding]:
    """Nothing without evidence."""
    rest = iter(evidence)
    lines = list(islice(rest, MOST_EVIDENCE))
    lines += [f"and {more} more"] if (more := sum(1 for _ in rest)) else []
    return [Finding(name, summary, lines, cure)] if lines else []


def mib(size: float) -> str:
    return f"{size / MIB:,.1f} MiB"
