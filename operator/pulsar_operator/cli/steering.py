"""The commands that change something. Whatever is slow to import is imported late, so that --help is quick."""

from datetime import UTC, datetime
from functools import partial

import click

from pulsar_operator.cli.kubectl import Kubectl
from pulsar_operator.cli.options import F, cluster_name, kubectl_flags, pass_kubectl

TIERS = {
    "zookeeper": "zookeeper",
    "bookies": "bookies",
    "autorecovery": "autoRecovery",
    "brokers": "brokers",
    "proxy": "proxy",
}
GIT_NOTE = "This edits the spec. If Git holds it, commit the same change, or a sync may undo it."


def _set_paused(kubectl: Kubectl, name: str | None, value: str | None) -> None:
    from pulsar_operator.api.names import PAUSED_ANNOTATION

    cluster = kubectl.cluster(name)
    kubectl.patch(cluster, {"metadata": {"annotations": {PAUSED_ANNOTATION: value}}})
    click.echo(f"{cluster['metadata']['name']} {'paused' if value else 'resumed'}")


@click.command()
@cluster_name
@kubectl_flags
@pass_kubectl
def pause(kubectl: Kubectl, name: str | None) -> None:
    """Make the operator release its holds, and change nothing."""
    _set_paused(kubectl, name, "true")


@click.command()
@cluster_name
@kubectl_flags
@pass_kubectl
def resume(kubectl: Kubectl, name: str | None) -> None:
    """End a pause."""
    _set_paused(kubectl, name, None)


@click.command()
@click.argument("tier", type=click.Choice(list(TIERS), case_sensitive=False), metavar="TIER")
@cluster_name
@kubectl_flags
@pass_kubectl
def restart(kubectl: Kubectl, tier: str, name: str | None) -> None:
    """Roll zookeeper, bookies, autorecovery, brokers or proxy."""
    cluster, mark = kubectl.cluster(name), {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat()}
    if TIERS[tier] not in cluster["spec"]:
        raise click.BadParameter(f"this cluster has no {tier}", param_hint="TIER")
    kubectl.patch(cluster, {"spec": {TIERS[tier]: {"podTemplate": {"metadata": {"annotations": mark}}}}})
    when = " in the next maintenance window" if cluster["spec"].get("maintenanceWindows") else ""
    click.echo(f"The operator will roll {tier}{when}. {GIT_NOTE}")


@click.command("replace-bookie")
@click.argument("bookie")
@cluster_name
@kubectl_flags
@pass_kubectl
def replace_bookie(kubectl: Kubectl, bookie: str, name: str | None) -> None:
    """Give new disks to a bookie, named by its pod, ordinal or id."""
    cluster, wanted = kubectl.cluster(name), bookie.strip().lower().removeprefix("pod/")
    members = cluster.get("status", {}).get("bookies", {}).get("members", [])
    member = next((each for each in members if wanted in (each, each.rpartition("-")[0], each.split("-")[-2])), None)
    if not member:
        raise click.BadParameter(f"the bookies are {', '.join(members) or 'not known yet'}", param_hint="BOOKIE")
    # Those that have been replaced are dropped, so that the list does not grow for ever.
    pending = {each.strip().lower() for each in cluster["spec"]["bookies"].get("replace", [])}.intersection(members)
    unchanged = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
    kubectl.patch(cluster, {"metadata": unchanged, "spec": {"bookies": {"replace": sorted({*pending, member})}}})
    click.echo(f"{member} is now in spec.bookies.replace. {GIT_NOTE}")


def subscription_command(command: F) -> click.Command:
    parts = (
        click.argument("topic"),
        click.argument("subscription"),
        cluster_name,
        click.option("-y", "--yes", is_flag=True, help="Do not ask."),
        click.option("--dry-run", is_flag=True, help="Only show what would happen."),
        kubectl_flags,
    )
    decorated = pass_kubectl(command)
    for part in reversed(parts):
        decorated = part(decorated)
    return click.command()(decorated)


def _confirm(yes: bool, dry_run: bool, question: str) -> bool:
    return not dry_run and (yes or click.confirm(question, abort=True))


@subscription_command
@click.option("--to", required=True, help="An age such as 2h, a time with its zone, a message id, earliest or latest.")
def replay(kubectl: Kubectl, topic: str, subscription: str, name: str | None, to: str, **asking: bool) -> None:
    """Move a subscription, after showing what it would get again. TOPIC is a PulsarTopic or a full name."""
    import asyncio

    from pulsar_operator.cli import subscriptions

    found = subscriptions.find(kubectl, name, topic, subscription)
    asyncio.run(subscriptions.replay(found, to, partial(_confirm, asking["yes"], asking["dry_run"])))


@subscription_command
@click.option("--force", is_flag=True, help="Even if it has consumers.")
def unsubscribe(kubectl: Kubectl, topic: str, subscription: str, name: str | None, force: bool, **asking: bool) -> None:
    """Remove a subscription, after showing the backlog that would be dropped."""
    import asyncio

    from pulsar_operator.cli import subscriptions

    found = subscriptions.find(kubectl, name, topic, subscription)
    asyncio.run(subscriptions.unsubscribe(found, force, partial(_confirm, asking["yes"], asking["dry_run"])))


COMMANDS = (pause, resume, restart, replace_bookie, replay, unsubscribe)
