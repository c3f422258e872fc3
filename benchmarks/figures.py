"""Keeps each figure that a benchmark has measured, for the table and the chart."""

import json
from pathlib import Path

import click

from lab.metrics import ADMIN_WRITES, CPU, MEMORY, WRITES, total

FILE = Path(__file__).with_name("figures.json")
OPERATOR, CHART = "operator", "chart"

Figures = dict[str, dict[str, float | None]]
"""By title, which ends in the unit, and by side. None stands for what had not happened when the benchmark gave up."""


def recorded() -> Figures:
    return dict(json.loads(FILE.read_text())) if FILE.exists() else {}


def shown(value: float | None) -> str:
    if value is None:
        return "not in time"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def record(title: str, unit: str, value: float | None, side: str = OPERATOR) -> None:
    click.echo(f"{side:20} {title}: {shown(value)} {unit * (value is not None)}")
    figures = recorded()
    figures.setdefault(f"{title} ({unit})", {})[side] = value
    FILE.write_text(json.dumps(figures, indent=1))


def record_settled(title: str, before: str, after: str, seconds: float) -> None:
    """From two readings of the operator's metrics."""
    cpu, writes, calls = (total(after, name) - total(before, name) for name in (CPU, WRITES, ADMIN_WRITES))
    record(f"{title}, settled", "MiB", total(after, MEMORY) / 2**20)
    record(f"{title}, settled", "cores", cpu / seconds)
    record(f"{title}, settled", "writes", writes + calls)
