"""The resources of an application in one Kubernetes namespace, and its clients."""

import subprocess
from contextlib import suppress

from lab.kubectl import CommandError, apply, get, kubectl, until
from pulsar_operator.api.observation import secret_data
from tests.unit.fake_kube import merge


class Application:
    def __init__(self, cluster, namespace=None):
        self.cluster, self.namespace, self.specs = cluster, namespace or cluster.namespace, {}

    def declare(self, kind, name, /, **spec):
        self.specs[kind, name] = {"cluster": {"name": self.cluster.name, "namespace": self.cluster.namespace}} | spec
        self.change(kind, name)

    def change(self, kind, name, /, **changes):
        spec = self.specs[kind, name] = merge(self.specs[kind, name], changes)
        header = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": f"Pulsar{kind}", "metadata": {"name": name}}
        apply(self.namespace, header | {"spec": spec})

    def delete(self, kind, name):
        kubectl(self.namespace, "delete", f"pulsar{kind.lower()}/{name}", "--timeout=90s")

    def status(self, kind, name):
        return get(self.namespace, f"pulsar{kind.lower()}/{name}")["status"]

    def await_reason(self, kind, name, reason="InPulsar", condition="Ready", seconds=90):
        """Returns the message."""
        seen = []

        def reached():
            resource = get(self.namespace, f"pulsar{kind.lower()}/{name}")
            wanted = {"type": condition, "reason": reason, "observedGeneration": resource["metadata"]["generation"]}
            seen[:] = resource["status"].get("conditions", [])
            return next((each for each in seen if wanted.items() <= each.items()), None)

        with suppress(TimeoutError):
            return until(reached, reason, seconds, pause=0.2)["message"]
        raise AssertionError(f"{kind} {name} never gave {reason}: {seen}")

    def ready(self, kind, name, /, **spec):
        (self.change if (kind, name) in self.specs else self.declare)(kind, name, **spec)
        self.await_reason(kind, name)

    def events(self, name, reason):
        selector = f"reason={reason},involvedObject.name={name}"
        return [event["message"] for event in get(self.namespace, "events", "--field-selector", selector)["items"]]

    def secret(self, name):
        data = secret_data(get(self.namespace, f"secret/{name}"))
        return {key: value.decode(errors="replace") for key, value in data.items()}

    def client(self, action, topic, connection=None, **arguments):
        connection = connection or self.cluster.connection
        return self.cluster.client.call(
            action, connection, "application_program", topic=f"persistent://{topic}", **arguments
        )

    def is_refused(self, topic, connection):
        try:
            self.client("publish", topic, connection, numbers=[0], timeout=3)
        except CommandError as error:
            assert "AuthorizationError" in str(error) or "AuthenticationError" in str(error), error
            return True
        return False

    def plugin(self, *arguments, answer=""):
        command = ["kubectl", "pulsar", "--namespace", self.namespace, *arguments]
        done = subprocess.run(command, input=answer, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr
