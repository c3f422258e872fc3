"""kubectl, with the flags that the user gave. It knows every kind of kubeconfig and of manifest."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click

Object = dict[str, Any]
CLUSTERS = "pulsarclusters.pulsar-operator.dev"
FIELD_MANAGER = "--field-manager=pulsar-plugin"


@dataclass
class Kubectl:
    flags: dict[str, str] = field(default_factory=dict)

    def in_namespace(self, namespace: str) -> "Kubectl":
        return Kubectl(self.flags | {"namespace": namespace})

    def command(self, *arguments: str) -> list[str]:
        return ["kubectl", *(f"--{name}={value}" for name, value in self.flags.items()), *arguments]

    def _lines(self, *arguments: str) -> Iterator[str]:
        try:
            process = subprocess.Popen(self.command(*arguments), stdout=subprocess.PIPE, text=True)
        except FileNotFoundError:
            raise click.ClickException("kubectl is not on the PATH") from None
        with process:
            try:
                yield from process.stdout or ()
            except BaseException:
                process.terminate()
                raise
        if process.returncode:
            # kubectl has said why.
            raise click.exceptions.Exit(process.returncode)

    def objects(self, *arguments: str) -> list[Object]:
        found = json.loads("".join(self._lines(*arguments, "--output=json")) or '{"items": []}')
        return list(found.get("items", [found]))

    def cluster(self, name: str | None) -> Object:
        """Without a name, the only one in the namespace."""
        found = self.objects("get", CLUSTERS, *([f"--field-selector=metadata.name={name.strip()}"] if name else []))
        if len(found) == 1:
            return found[0]
        if not found:
            raise click.ClickException(f"there is no PulsarCluster {name + ' ' if name else ''}here; try --namespace")
        raise click.UsageError(f"name one of {', '.join(cluster['metadata']['name'] for cluster in found)}")

    def watch(self, name: str) -> Iterator[Object]:
        return map(json.loads, self._lines("get", CLUSTERS, name, "--watch", "--output=jsonpath={@}{'\\n'}"))

    def patch(self, cluster: Object, changes: Object) -> None:
        self.objects(
            "patch",
            CLUSTERS,
            cluster["metadata"]["name"],
            FIELD_MANAGER,
            "--type=merge",
            "--patch",
            json.dumps(changes),
        )
