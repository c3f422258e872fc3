"""Keeps each figure that a benchmark has measured, for the table and the chart."""

import json
from pathlib import Path

import click

FILE = Path(__file__).with_name("figures.json")
OPERATOR, CHART = "operator", "chart"

Figures = dict[str, dict[str, float | None]]
"""By title, which ends in the unit, and by side. None stands for what had not happened when the benchmark gave up."""


def recorded() -> Figures:
    return dict(json.loads(FILE.read_text())) if FILE.exists() else {}


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def record(title: str, unit: str, value: float | None, side: str = OPERATOR) -> None:
    click.echo(f"{side:20} {title}: {'not in time' if value is None else f'{shown(value)} {unit}'}")
    figures = recorded()
    figures.setdefault(f"{title} ({unit})", {})[side] = value
    FILE.write_text(json.dumps(figures, indent=1))
