"""A cluster's objects, as the operator's own code expects them."""

from datetime import UTC, datetime

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import CLUSTER_LABEL, Environment
from pulsar_operator.api.observation import OBSERVED_KINDS, Observation
from pulsar_operator.cli.kubectl import Kubectl

# Nothing that the plugin shows depends on it.
ANYWHERE = Environment("", "cluster.local", "<pulsar.repository>", False, False)


def observe(kubectl: Kubectl, resource: Object) -> Observation:
    seen = Observation(resource, ANYWHERE, datetime.now(UTC), {kind: {} for kind in OBSERVED_KINDS})
    selector = f"--selector={CLUSTER_LABEL}={seen.names.name}"
    for obj in kubectl.objects("get", "configmaps,pods,persistentvolumeclaims,statefulsets,deployments", selector):
        seen.objects[obj["kind"]][obj["metadata"]["name"]] = obj
    return seen
