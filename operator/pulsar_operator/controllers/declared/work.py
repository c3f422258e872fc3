"""One pass over one resource: what it needs, and what it has found so far."""

from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from typing import TypeVar

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.declared import SYSTEM_TENANT, ResourceKey, parent_of, path_of
from pulsar_operator.api.errors import Refusal, Waiting, validated
from pulsar_operator.api.fields import Model, Object
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.kube.client import Kube
from pulsar_operator.plan.conditions import Finding

M = TypeVar("M", bound=Model)
_FINAL = {400, 403, 405, 406, 412, 422}


def refusal_by_pulsar(error: BrokerError, what: str) -> Refusal:
    """Raises `error` again if another try could succeed."""
    if error.status not in _FINAL:
        raise error
    return Refusal(f"{what}: Pulsar refused it: {error.reason or HTTPStatus(error.status).phrase}", "RefusedByPulsar")


@dataclass
class Work:
    resource: Object
    site: Site
    kube: Kube
    now: datetime
    status: Object
    """It starts as the stored one, so that a pass which ends early forgets nothing."""
    refusals: list[Refusal] = field(default_factory=list)
    findings: dict[str, Finding] | None = None
    """Conditions of the kind's own."""
    changes: list[str] = field(default_factory=list)
    """What differed in Pulsar."""
    news: list[Announce] = field(default_factory=list)
    due_in: float | None = None
    further_checks: int = 0
    """The other topics that it had to look at."""

    @property
    def path(self) -> str:
        return path_of(self.resource)

    def spec(self, model: type[M]) -> M:
        return validated(model, self.resource["spec"])

    def await_parent(self) -> None:
        """Its policies must hold from the first message on."""
        if parent := self.site.unmade(parent_of(self.path)):
            raise Waiting("WaitingForParent", f"Waiting for {ResourceKey.of(parent)}")

    def no_parent(self, kind: str) -> Waiting:
        return Waiting("WaitingForParent", f"{parent_of(self.path)} does not exist in Pulsar: create a {kind} for it")


def forbidden(work: Work, field: str, tenant: str) -> Refusal:
    if tenant == SYSTEM_TENANT:
        return Refusal(f"{field}: the tenant {tenant} is Pulsar's own: use another", "Forbidden")
    entry = f"{{namespace: {work.resource['metadata']['namespace']}, tenants: [{tenant}]}}"
    cure = f"add {entry} to spec.delegations of PulsarCluster {'/'.join(work.site.link.key)}"
    return Refusal(f"{field}: this Kubernetes namespace may not manage the tenant {tenant}: {cure}", "Forbidden")
