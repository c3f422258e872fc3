"""Gives the derived roles of one cluster exactly their rights. A deleted user needs no finalizer to lose them."""

import asyncio
import time
from collections.abc import Iterator
from functools import cache
from http import HTTPStatus

from pulsar_operator.admin.broker import tolerating
from pulsar_operator.api.declared import NAMESPACE, USER, is_leaving, path_of
from pulsar_operator.api.user import is_derived
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.plan import grants
from pulsar_operator.plan.grants import Grant, Grants

SWEEP_SECONDS = 30
NAMESPACES_PER_SECOND = 5


def _of_peers(site: Site) -> Iterator[Grant]:
    """A peer may write where a namespace on either side asks for it, from a place that may manage the tenant here."""
    link = site.link
    for peer in link.peers:
        if not peer.cluster or not peer.role:
            continue
        for cluster, other in ((link.key, peer.name), (peer.cluster, link.pulsar_name)):
            for namespace in site.admitted(site.catalog.of_kinds(cluster, [NAMESPACE])):
                if other in namespace["spec"].get("replicationClusters", []) and not is_leaving(namespace):
                    yield path_of(namespace), peer.role, ["produce"]


def _wanted(site: Site) -> dict[str, Grants]:
    users = site.catalog.of_kinds(site.link.key, [USER])
    topics_at = cache(site.topics_at)
    of_users = (grant for user in users for grant in grants.of_user(user, site.link, topics_at))
    return grants.by_namespace(grants.merged([*of_users, *_of_peers(site)]))


async def _correct(site: Site, namespace: str, wanted: Grants) -> None:
    async with site.turn(namespace):
        found = {
            grant: actions for grant, actions in (await site.api.grants(namespace)).items() if is_derived(grant[1])
        }
        site.granted[namespace] = found
        for (path, role), actions in grants.corrections(wanted, found).items():
            if actions and site.unmade(path):
                continue
            with tolerating(HTTPStatus.NOT_FOUND):
                await site.api.grant(path, role, actions)
                found[path, role] = actions
        site.granted[namespace] = {grant: actions for grant, actions in found.items() if actions}


async def keep_access(site: Site) -> float | None:
    """Returns the seconds until the next sweep, or None if nobody has or wants a right."""
    wanted, period = _wanted(site), max(SWEEP_SECONDS, len(site.granted) / NAMESPACES_PER_SECOND)
    due = {name for name in wanted.keys() | site.granted.keys() if wanted.get(name, {}) != site.granted.get(name, {})}
    if is_sweep := site.swept is None or time.monotonic() - site.swept >= period / 2:
        listed = await asyncio.gather(*map(site.api.namespaces, await site.api.tenants()))
        due = due.union(*listed)
    # One namespace that fails holds up no revocation in another.
    results = await asyncio.gather(
        *(_correct(site, name, wanted.get(name, {})) for name in due), return_exceptions=True
    )
    if failure := next(filter(None, results), None):
        raise failure
    now = time.monotonic()
    site.swept = now if is_sweep or site.swept is None else site.swept
    return period - (now - site.swept) if wanted else None
