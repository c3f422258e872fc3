"""A cluster's status, for people."""

from collections.abc import Iterator

import click
from tabulate import tabulate

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.status import ClusterStatus, Condition

_GOOD = {"Ready": "True", "StorageIsolated": "True"}


def sizes_line(sizes: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in sizes.items())


def table(rows: list[tuple[object, ...]], *headers: str) -> str:
    return tabulate(rows, headers, "plain", disable_numparse=True, maxcolwidths=[*(None for _ in headers[1:]), 90])


def _state(condition: Condition) -> str:
    is_good = condition.status == _GOOD.get(condition.type, "False")
    return click.style(
        condition.status, fg="green" if is_good else "yellow" if condition.type == "Reconciling" else "red"
    )


def _sections(resource: Object) -> Iterator[str]:
    meta, status = resource["metadata"], ClusterStatus.model_validate(resource.get("status", {}), extra="ignore")
    title = f"{meta['namespace']}/{meta['name']}  Pulsar {resource['spec']['version']}"
    yield f"{title}  {status.service_url}" if status.service_url else title
    if status.observed_generation != meta["generation"]:
        yield click.style("The operator has not seen the latest edit. If this lasts, check that it runs.", fg="yellow")
    if conditions := status.conditions:
        rows = [(each.type, _state(each), each.reason, each.message or "-") for each in conditions]
        yield table([*rows], "CONDITION", "STATUS", "REASON", "MESSAGE")
    fields = status.dump()
    if tiers := {component.field: fields[component.field] for component in Component if component.field in fields}:
        sizes = [(name, tier["ready"], sizes_line(tier.get("sizes", {})) or "-") for name, tier in tiers.items()]
        yield table([*sizes], "TIER", "READY", "SIZES")
    if status.backup and status.backup.snapshot:
        yield f"Latest snapshot of ZooKeeper: {status.backup.snapshot}"
    if guard := status.guard:
        yield f"Guard: {guard.state}. {guard.message or ''}".strip()
    if scaling := status.autoscale:
        yield f"Autoscaler: {scaling.replicas} brokers, {scaling.recommended} recommended. {scaling.message}"
        backlogs = [(each.cause, each.messages, each.subscription, each.topic) for each in scaling.backlogs or ()]
        yield from [table([*backlogs], "CAUSE", "BACKLOG", "SUBSCRIPTION", "TOPIC")] if backlogs else ()


def describe(resource: Object) -> str:
    return "\n\n".join(_sections(resource))
