"""The arguments and options that commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pulsar_operator.cli.kubectl import CLUSTERS, Kubectl

F = TypeVar("F", bound=Callable[..., Any])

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
