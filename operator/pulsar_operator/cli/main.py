"""The `kubectl-pulsar` command, and its completion."""

import sys

import click
from click.shell_completion import ShellComplete

from pulsar_operator.cli import looking, steering
from pulsar_operator.cli.options import kubectl_flags

NO_FILE_COMPLETION = ":4"


@click.group(
    "kubectl pulsar",
    commands=[*looking.COMMANDS, *steering.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@kubectl_flags
@click.version_option(package_name="pulsar-operator")
def commands() -> None:
    """Look at and steer Pulsar clusters. NAME may be left out where the namespace has only one."""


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
