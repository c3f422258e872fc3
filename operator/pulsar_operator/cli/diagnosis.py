"""Findings and backlogs, for people and as JSON."""

import json
from dataclasses import asdict

import click

from pulsar_operator.api.load import Lag
from pulsar_operator.cli.status import table
from pulsar_operator.doctor.finding import Finding
from pulsar_operator.plan.autoscale import ADVICE


def findings_json(findings: list[Finding]) -> str:
    return json.dumps({"findings": list(map(asdict, findings))}, indent=2)


def findings_text(findings: list[Finding]) -> str:
    def paragraph(finding: Finding) -> str:
        title = f"{click.style(finding.name, fg='red', bold=True)}: {finding.summary}"
        return "\n".join([title, *(f"  - {line}" for line in finding.evidence), f"  Cure: {finding.cure}"])

    return "\n\n".join(map(paragraph, findings)) or "Nothing is wrong."


def backlogs_json(lags: list[Lag]) -> str:
    rows = [
        {
            "topic": lag.topic,
            "subscription": lag.subscription,
            "messages": round(lag.messages),
            "seconds": lag.seconds and round(lag.seconds),
            "cause": lag.cause,
        }
        for lag in lags
    ]
    return json.dumps({"backlogs": rows}, indent=2)


def backlogs_text(lags: list[Lag]) -> str:
    if not lags:
        return "No subscription of a loaded topic is behind."
    rows: list[tuple[object, ...]] = [
        (
            lag.cause,
            round(lag.messages),
            "-" if lag.seconds is None else round(lag.seconds),
            lag.subscription,
            lag.topic,
        )
        for lag in lags
    ]
    advice = (f"{cause}: {ADVICE[cause]}" for cause in dict.fromkeys(lag.cause for lag in lags))
    return "\n".join([table(rows, "CAUSE", "MESSAGES", "SECONDS", "SUBSCRIPTION", "TOPIC"), "", *advice])
