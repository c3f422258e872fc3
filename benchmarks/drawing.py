"""The README's chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.elastic import GIVE_UP_SECONDS as SURGE_SECONDS
from benchmarks.figures import CHART, OPERATOR, Figures
from benchmarks.storage import GIVE_UP_SECONDS as REPAIR_SECONDS

FILE = Path(__file__).with_name("headlines.svg")
# With the time at which each gives up.
HEADLINES = {
    "First message": 0,
    "Roll 3 brokers": 0,
    "Roll 4 bookies": 0,
    "A surge's backlog falls": SURGE_SECONDS,
    "A lost disk is repaired": REPAIR_SECONDS,
}
SIDES = {OPERATOR: ("pulsar-operator", "#1f6feb", -0.2), CHART: ("Apache Helm chart", "#b0b7c0", 0.2)}


def draw(figures: Figures) -> None:
    """Unless a headline lacks a side."""
    rows = {title: figures.get(f"{title} (s)", {}) for title in HEADLINES}
    if any(SIDES.keys() - row.keys() for row in rows.values()):
        return
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.subplots()
    for side, (name, colour, offset) in SIDES.items():
        widths = [row[side] or HEADLINES[title] for title, row in rows.items()]
        bars = axes.barh([n + offset for n in range(len(rows))], widths, 0.38, color=colour, label=name)
        labels = [f"{row[side]:.0f} s" if row[side] else f"not in {HEADLINES[title]} s" for title, row in rows.items()]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_xticks([])
    axes.invert_yaxis()
    axes.margins(x=0.14)
    axes.spines[:].set_visible(False)
    axes.legend(frameon=False, title="Shorter is better")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": FILE.name}):
        figure.savefig(FILE, metadata={"Date": None, "Creator": None})
