"""A PulsarTenant."""

from collections.abc import Iterable

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.messaging import TenantSpec
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.controllers.declared.work import Work

ADMIN_ROLES, CLUSTERS = "adminRoles", "allowedClusters"


async def allow_clusters(site: Site, tenant: str, clusters: Iterable[str]) -> bool:
    """False if there is no such tenant. None is ever taken off the list: a namespace may still replicate to it."""
    async with site.turn(tenant):
        if (found := await site.api.read(tenant)) and (missing := set(clusters).difference(found[CLUSTERS])):
            await site.api.ask("POST", tenant, body=found | {CLUSTERS: [*found[CLUSTERS], *missing]})
    return bool(found)


async def reconcile(work: Work) -> None:
    site, roles = work.site, work.spec(TenantSpec).admin_roles
    if roles and work.resource["metadata"]["namespace"] != site.link.key[0]:
        raise Refusal(
            "spec.adminRoles: Pulsar does not keep a tenant's administrators out of other tenants' topics, "
            "so only a resource in the cluster's own Kubernetes namespace may name any. Remove them",
            "Forbidden",
        )
    is_managed = roles is not None or ADMIN_ROLES in work.status.get("managed", [])
    work.status["managed"] = [ADMIN_ROLES] * is_managed
    async with site.turn(work.path):
        found = await site.api.read(work.path)
        wanted = {
            ADMIN_ROLES: set(found[ADMIN_ROLES] or () if found and not is_managed else roles or ()),
            CLUSTERS: {site.link.pulsar_name, *(found[CLUSTERS] if found else ())},
        }
        if differing := [key for key in wanted if not found or wanted[key] != set(found[key] or ())]:
            work.changes += differing if found else ["the tenant"]
            await site.api.ask("POST" if found else "PUT", work.path, body={key: [*wanted[key]] for key in wanted})
    work.status |= {"name": work.path, "managed": [ADMIN_ROLES] * (roles is not None)}


async def delete(work: Work) -> str | None:
    if left := await work.site.api.namespaces(work.path):
        return f"it still has the namespace {left[0]}"
    await work.site.api.delete(work.path)
    return None
