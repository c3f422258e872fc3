"""What a pass over a resource does for every kind: who may, who owns, deletion, status and Events."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from datetime import UTC, datetime

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.declared import (
    FINALIZER,
    NAMESPACE,
    TENANT,
    TOPIC,
    USER,
    ResourceKey,
    is_leaving,
    tenant_of,
)
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object
from pulsar_operator.controllers.act import announce
from pulsar_operator.controllers.declared import namespaces, tenants, topics, users
from pulsar_operator.controllers.declared.catalog import Catalog
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.controllers.declared.work import Work, forbidden
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.declared_status import Outcome, announcements, is_settled, status_after

CHECK_SECONDS = 30
CHECKS_PER_SECOND = 5
"""For each kind in a cluster. More resources are each checked less often."""
_RECONCILE = {TENANT: tenants.reconcile, NAMESPACE: namespaces.reconcile, TOPIC: topics.reconcile}
_DELETE: dict[str, Callable[[Work], Awaitable[str | None]]] = {
    TENANT: tenants.delete,
    NAMESPACE: namespaces.delete,
    TOPIC: topics.delete,
}


def _deletes(resource: Object) -> bool:
    return bool(resource["spec"].get("deletionPolicy") == "Delete")


def _await_cluster(site: Site) -> None:
    if site.link.is_paused:
        raise Waiting("WaitingForCluster", "The cluster is paused")
    if not site.link.brokers:
        raise Waiting("WaitingForCluster", "The cluster has no broker that is Ready")


def _check_ownership(work: Work) -> None:
    if not work.site.admitted([work.resource]):
        raise forbidden(work, "spec.name" if work.resource["kind"] == TENANT else "spec.tenant", tenant_of(work.path))
    first = work.site.claimants(work.path)[0]
    if ResourceKey.of(first) != ResourceKey.of(work.resource):
        if is_leaving(first):
            raise Waiting("WaitingForDeletion", f"Waiting until {ResourceKey.of(first)} is gone")
        raise Refusal(f"{ResourceKey.of(first)} manages {work.path} already: delete one of the two", "Conflict")


class Passes:
    def __init__(self, kube: Kube, catalog: Catalog) -> None:
        self._kube, self._catalog = kube, catalog

    async def _finalize(self, resource: Object, is_wanted: bool) -> None:
        meta = resource["metadata"]
        if (FINALIZER in (present := meta.get("finalizers", []))) != is_wanted:
            finalizers = [*(each for each in present if each != FINALIZER), *[FINALIZER] * is_wanted]
            changes = {"metadata": {"finalizers": finalizers, "resourceVersion": meta["resourceVersion"]}}
            self._catalog.refresh(await self._kube.patch(resource, changes))

    async def _report(self, resource: Object, outcome: Outcome, now: datetime) -> None:
        status = status_after(resource, outcome, now)
        if status != resource.get("status"):
            self._catalog.refresh(await self._kube.set_status(resource, status))
        for news in announcements(resource, status, outcome):
            await announce(self._kube, resource, news, now)

    async def _keep(self, work: Work) -> None:
        if work.resource["kind"] == USER:
            # A token is renewed whether brokers run or not.
            if work.site.link.is_paused:
                _await_cluster(work.site)
            await users.reconcile(work)
        else:
            _check_ownership(work)
            await self._finalize(work.resource, _deletes(work.resource))
            _await_cluster(work.site)
            await _RECONCILE[work.resource["kind"]](work)

    async def _delete_in_pulsar(self, work: Work) -> str | None:
        """Returns why it was kept."""
        key, site = ResourceKey.of(work.resource), work.site
        live = await self._kube.get(*key)
        if not live or live["metadata"]["resourceVersion"] != work.resource["metadata"]["resourceVersion"]:
            raise ApiError(409, "it has changed")
        if other := site.owner(work.path):
            return f"{ResourceKey.of(other)} declares it too"
        if children := site.children(work.path):
            raise Waiting("Deleting", f"{ResourceKey.of(children[0])} is still in it")
        _await_cluster(site)
        return await _DELETE[key.kind](work)

    async def _leave(self, work: Work) -> None:
        resource = work.resource
        if _deletes(resource) and work.site.admitted([resource]) and (reason := await self._delete_in_pulsar(work)):
            await announce(self._kube, resource, Announce("NotDeleted", f"{work.path} stays: {reason}", True), work.now)
        await self._finalize(resource, False)

    async def without_cluster(self, resource: Object, reason: Waiting | Refusal) -> None:
        if is_leaving(resource):
            await self._finalize(resource, False)
        else:
            await self._report(resource, Outcome(resource.get("status", {}), reason), datetime.now(UTC))

    async def run(self, resource: Object, site: Site) -> float | None:
        """Returns the seconds until the next pass."""
        if is_leaving(resource) and FINALIZER not in resource["metadata"].get("finalizers", []):
            return None
        work = Work(resource, site, self._kube, datetime.now(UTC), deepcopy(resource.get("status", {})))
        obstacle: Waiting | Refusal | None = None
        failure: BrokerError | None = None
        try:
            if is_leaving(resource):
                await self._leave(work)
                return None
            await self._keep(work)
        except (Refusal, Waiting) as error:
            obstacle = error
        except BrokerError as error:
            failure, obstacle = error, Waiting("Retrying", f"Trying again after: {error} {error.reason}".strip())
        obstacle = work.refusals[0] if work.refusals and not isinstance(obstacle, Refusal) else obstacle
        # A check that could not be made is no news, and thousands of resources would report it at once.
        is_unchecked = isinstance(obstacle, Waiting) and obstacle.reason in ("Retrying", "WaitingForCluster")
        if is_unchecked and is_settled(resource) and not work.changes:
            obstacle = None
        await self._report(resource, Outcome(work.status, obstacle, work.findings, work.changes, work.news), work.now)
        if failure:
            raise failure
        checks = self._catalog.count(site.link.key, resource["kind"]) + work.further_checks
        period = max(CHECK_SECONDS, checks / CHECKS_PER_SECOND)
        return period if work.due_in is None else min(period, work.due_in)
