"""Lists the declared resources now and then, so that a missed event costs only time."""

import asyncio
import logging
from http import HTTPStatus

from pulsar_operator.api.declared import DECLARED_KINDS
from pulsar_operator.controllers.declared.controller import DeclaredController
from pulsar_operator.kube.client import ApiError, Kube

log = logging.getLogger(__name__)
RELIST_SECONDS, RETRY_SECONDS = 120, 3


async def _is_closed(kube: Kube, scope: str | None) -> bool:
    """A watched namespace may have been deleted, with the operator's role in it."""
    try:
        await kube.list("PulsarCluster", scope)
    except ApiError as error:
        return error.status == HTTPStatus.FORBIDDEN
    return False


async def _list(kube: Kube, declared: DeclaredController, scope: str | None) -> bool:
    try:
        for kind in DECLARED_KINDS:
            with declared.catalog.listing(kind, scope) as take:
                take(await kube.list(kind, scope))
    except ApiError as error:
        log.warning("cannot list %ss; are the definitions and the roles installed? %s", kind, error)
        return bool(scope) and await _is_closed(kube, scope)
    return True


async def relist(kube: Kube, declared: DeclaredController, namespaces: tuple[str, ...]) -> None:
    while True:
        if is_whole := all([await _list(kube, declared, scope) for scope in namespaces or (None,)]):
            declared.complete()
        await asyncio.sleep(RELIST_SECONDS if is_whole else RETRY_SECONDS)
