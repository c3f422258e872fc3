"""The commands that change nothing. Whatever is slow to import is imported late, so that --help is quick."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pulsar_operator.cli.kubectl import Kubectl
from pulsar_operator.cli.options import cluster_name, kubectl_flags, pass_kubectl

if TYPE_CHECKING:
    from pulsar_operator.doctor.examination import Examination

# click uses 1 and 2.
FOUND_PROBLEMS = 3
REPORT_SECONDS = 20

output_format = click.option("-o", "--output", type=click.Choice(["json"], case_sensitive=False))
patience = click.option(
    "--timeout", type=click.FloatRange(1, 600), default=3.5, show_default=True, help="Seconds to wait for the pods."
)


@click.command()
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


@click.command()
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


@click.command()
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


@click.command()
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


@click.command()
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


COMMANDS = (status, plan, doctor, backlog, report)
