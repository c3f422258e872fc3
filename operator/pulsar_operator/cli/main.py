"""The `kubectl-pulsar` command. Whatever is slow to import is imported late, so that --help is quick."""

import json
import logging
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import ShellComplete

from pulsar_operator.cli.kubectl import CLUSTERS, Kubectl

if TYPE_CHECKING:
    from pulsar_operator.doctor.examination import Examination

F = TypeVar("F", bound=Callable[..., Any])
TIERS = {
    "zookeeper": "zookeeper",
    "bookies": "bookies",
    "autorecovery": "autoRecovery",
    "brokers": "brokers",
    "proxy": "proxy",
}
# click uses 1 and 2.
FOUND_PROBLEMS = 3
REPORT_SECONDS = 20
NO_FILE_COMPLETION = ":4"
GIT_NOTE = "This edits the spec. If Git holds it, commit the same change, or a sync may undo it."

pass_kubectl = click.make_pass_decorator(Kubectl, ensure=True)


def _keep_flag(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value:
        context.ensure_object(Kubectl).flags[option.name or ""] = value


def kubectl_flags(command: F) -> F:
    """They may stand before or after the command."""
    for names in (["--kubeconfig"], ["--context"], ["-n", "--namespace"]):
        command = click.option(*names, expose_value=False, callback=_keep_flag, help="As for kubectl.")(command)
    return command


def _cluster_names(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    clusters = context.ensure_object(Kubectl).objects("get", CLUSTERS)
    return [name for cluster in clusters if (name := cluster["metadata"]["name"]).startswith(start)]


cluster_name = click.argument("name", required=False, shell_complete=_cluster_names)
output_format = click.option("-o", "--output", type=click.Choice(["json"], case_sensitive=False))
patience = click.option(
    "--timeout", type=click.FloatRange(1, 600), default=3.5, show_default=True, help="Seconds to wait for the pods."
)


@click.group("kubectl pulsar", context_settings={"help_option_names": ["-h", "--help"]})
@kubectl_flags
@click.version_option(package_name="pulsar-operator")
def commands() -> None:
    """Look at and steer Pulsar clusters. NAME may be left out where the namespace has only one."""


@commands.command()
@cluster_name
@click.option("-w", "--watch", is_flag=True, help="Print it again whenever it changes.")
@output_format
@kubectl_flags
@pass_kubectl
def status(kubectl: Kubectl, name: str | None, watch: bool, output: str | None) -> None:
    """Show conditions, tiers, sizes and the autoscaler's reasoning."""
    from pulsar_operator.cli.status import describe

    first, shown = kubectl.cluster(name), None
    for resource in kubectl.watch(first["metadata"]["name"]) if watch else [first]:
        text = json.dumps(resource.get("status", {}), indent=2) if output else describe(resource)
        if text != shown:
            click.echo(f"\n{text}" if shown else text)
        shown = text


@commands.command()
@click.option("-f", "--filename", multiple=True, help="As for kubectl apply.")
@click.option("-k", "--kustomize", help="As for kubectl apply.")
@click.option("-R", "--recursive", is_flag=True, help="As for kubectl apply.")
@kubectl_flags
@pass_kubectl
def plan(kubectl: Kubectl, filename: tuple[str, ...], kustomize: str | None, recursive: bool) -> None:
    """Show the derived sizes, and what an apply would restart. It changes nothing."""
    from pulsar_operator.api.errors import Refusal
    from pulsar_operator.cli.preview import preview

    sources = [*(f"--filename={each}" for each in filename), *([f"--kustomize={kustomize}"] if kustomize else [])]
    if not sources:
        raise click.UsageError("give --filename or --kustomize")
    applied = kubectl.objects("apply", "--dry-run=server", *sources, *["--recursive"] * recursive)
    if not (clusters := [each for each in applied if each["kind"] == "PulsarCluster"]):
        raise click.ClickException("there is no PulsarCluster in that input")
    refusals = []
    for cluster in clusters:
        title = f"{cluster['metadata']['namespace']}/{cluster['metadata']['name']}"
        try:
            click.echo("\n\n".join([title, *preview(kubectl, cluster)]) + "\n")
        except Refusal as refusal:
            refusals.append(f"{title} would be refused: {refusal}")
    if refusals:
        raise click.ClickException("\n".join(refusals))


def _examine(kubectl: Kubectl, name: str | None, seconds: float, backlogs_only: bool = False) -> "Examination":
    resource = kubectl.cluster(name)

    from pulsar_operator.cli.examine import examine
    from pulsar_operator.cli.objects import observe

    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    return examine(kubectl, observe(kubectl, resource), seconds, backlogs_only)


@commands.command()
@cluster_name
@output_format
@patience
@kubectl_flags
@pass_kubectl
def doctor(kubectl: Kubectl, name: str | None, output: str | None, timeout: float) -> None:
    """Find what is wrong, worst first. It exits with 3 if anything is."""
    exam = _examine(kubectl, name, timeout)

    from pulsar_operator.cli.diagnosis import findings_json, findings_text
    from pulsar_operator.doctor.findings import findings

    found = findings(exam)
    click.echo(findings_json(found) if output else findings_text(found))
    raise click.exceptions.Exit(FOUND_PROBLEMS if found else 0)


@commands.command()
@cluster_name
@output_format
@patience
@kubectl_flags
@pass_kubectl
def backlog(kubectl: Kubectl, name: str | None, output: str | None, timeout: float) -> None:
    """List the subscriptions that are behind, each with its cause."""
    exam = _examine(kubectl, name, timeout, backlogs_only=True)

    from pulsar_operator.cli.diagnosis import backlogs_json, backlogs_text
    from pulsar_operator.doctor.backlogs import backlogs

    if not exam.brokers:
        raise click.ClickException("; ".join(["no broker answered", *exam.unread]))
    click.echo(backlogs_json(backlogs(exam)) if output else backlogs_text(backlogs(exam)))
    if exam.unread:
        raise click.ClickException(f"the list may be incomplete: {'; '.join(exam.unread)}")


@commands.command()
@cluster_name
@click.option("-f", "--file", type=click.Path(dir_okay=False, path_type=Path), help="Left out, NAME-TIME.zip.")
@kubectl_flags
@pass_kubectl
def report(kubectl: Kubectl, name: str | None, file: Path | None) -> None:
    """Write a support archive with findings, status, Events and logs, and without secrets."""
    from pulsar_operator.cli.report import write_report
    from pulsar_operator.doctor.findings import findings

    exam = _examine(kubectl, name, REPORT_SECONDS)
    file = file or Path(f"{exam.seen.names.name}-{exam.seen.now:%Y%m%d-%H%M%S}.zip")
    try:
        write_report(kubectl, exam.seen, findings(exam), file)
    except OSError as error:
        raise click.BadParameter(f"{file}: {error.strerror}", param_hint="--file") from None
    click.echo(f"Wrote {file}. It names your topics, subscriptions and nodes.")


def _set_paused(kubectl: Kubectl, name: str | None, value: str | None) -> None:
    from pulsar_operator.api.names import PAUSED_ANNOTATION

    cluster = kubectl.cluster(name)
    kubectl.patch(cluster, {"metadata": {"annotations": {PAUSED_ANNOTATION: value}}})
    click.echo(f"{cluster['metadata']['name']} {'paused' if value else 'resumed'}")


@commands.command()
@cluster_name
@kubectl_flags
@pass_kubectl
def pause(kubectl: Kubectl, name: str | None) -> None:
    """Make the operator release its holds, and change nothing."""
    _set_paused(kubectl, name, "true")


@commands.command()
@cluster_name
@kubectl_flags
@pass_kubectl
def resume(kubectl: Kubectl, name: str | None) -> None:
    """End a pause."""
    _set_paused(kubectl, name, None)


@commands.command()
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


@commands.command("replace-bookie")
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
    return commands.command()(decorated)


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


def main() -> None:
    commands(prog_name=commands.name)


def complete() -> None:
    """kubectl calls `kubectl_complete-pulsar` with the words so far."""
    *words, start = sys.argv[1:] or [""]
    try:
        found = ShellComplete(commands, {}, "", "").get_completions(words, start)
    except (click.ClickException, click.exceptions.Exit):
        found = []
    click.echo("\n".join([*(item.value for item in found), NO_FILE_COMPLETION]))
