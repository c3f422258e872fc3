"""Runs every benchmark, prints each figure beside its baseline, and draws the README's chart. It takes two hours."""

import subprocess
import sys
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.drawing import draw
from benchmarks.figures import FILE, OPERATOR, Figures, recorded, shown
from benchmarks.sides import chart_option

COMPARED = ("first_message", "elastic", "storage", "flood", "throughput")
ALONE = ("resources", "fleet", "day", "topics")


def table(figures: Figures) -> str:
    rows = []
    for title, sides in figures.items():
        ours, baselines = sides.get(OPERATOR), [(side, value) for side, value in sides.items() if side != OPERATOR]
        for side, value in baselines or [("", None)]:
            ratio = shown(ours / value) if ours is not None and value else ""
            rows.append((title, shown(ours), side, shown(value) if side else "", ratio))
    return tabulate(rows, ("", "Operator", "Baseline", "", "Ratio"), "github", disable_numparse=True)


@click.command(help=__doc__)
@chart_option
@click.option("--only", multiple=True, type=click.Choice([*COMPARED, *ALONE]), help="Keep the others' last figures.")
@click.option("--report", is_flag=True, help="Run nothing; print and draw the last figures.")
def main(chart: Path | None, only: tuple[str, ...], report: bool) -> None:
    if not only and not report:
        FILE.unlink(missing_ok=True)
    failed = []
    for name in () if report else only or (*COMPARED, *ALONE):
        baseline = ["--chart", str(chart)] if chart and name in COMPARED else []
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *baseline], check=False).returncode:
            failed.append(name)
    click.echo(table(recorded()))
    draw(recorded())
    if failed:
        raise click.ClickException(f"these did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
