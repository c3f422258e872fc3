"""kopf's watches. Everything is also read now and then, so a missed event costs time and nothing else."""

import asyncio
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import kopf
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory

from pulsar_operator.api.declared import DECLARED_KINDS, ClusterKey
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import CLUSTER_LABEL, OPERATOR
from pulsar_operator.api.observation import OBSERVED_KINDS
from pulsar_operator.kube.client import KINDS, trimmed

log = logging.getLogger(__name__)
RESTART_SECONDS = 2


class _Forgetful(ResourceMemories):
    """kopf would keep a kilobyte for each pod and claim, which only its other kinds of handler need."""

    async def recall(self, raw_body: kopf.RawBody, **_: Any) -> ResourceMemory:
        return ResourceMemory()


def _configured(
    wake: Callable[[ClusterKey], None], note: Callable[[Object, bool], None]
) -> tuple[kopf.OperatorRegistry, kopf.OperatorSettings]:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.chunk_size = 50
    # Each object has a worker, which holds its body for this long.
    settings.queueing.idle_timeout = 0.05
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 310
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 30
    kopf.on.login(registry=registry)(kopf.login_via_client)

    async def on_cluster(name: str, namespace: str | None, **_: Any) -> None:
        wake((namespace or "", name))

    async def on_child(labels: kopf.Labels, namespace: str | None, **_: Any) -> None:
        if cluster := labels.get(CLUSTER_LABEL):
            wake((namespace or "", cluster))

    async def on_declared(event: Any, resource: kopf.Resource, **_: Any) -> None:
        note(trimmed(kinds[resource.plural], event["object"]), event["type"] == "DELETED")

    kinds = {KINDS[name].plural: name for name in DECLARED_KINDS}
    handlers: dict[str, Any] = {"PulsarCluster": on_cluster, **dict.fromkeys(DECLARED_KINDS, on_declared)}
    for name in (*handlers, *OBSERVED_KINDS):
        group, _, version = KINDS[name].api_version.rpartition("/")
        plural, handler = KINDS[name].plural, handlers.get(name, on_child)
        kopf.on.event(group, version, plural, id=plural, registry=registry)(handler)
        if handler is on_child:
            settings.watching.label_selectors[group, version, plural] = CLUSTER_LABEL
    return registry, settings


async def watch(
    namespaces: tuple[str, ...], wake: Callable[[ClusterKey], None], note: Callable[[Object, bool], None]
) -> None:
    """kopf gets a thread of its own, because it takes over signals and cancels every task in its loop when it stops."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def in_loop(function: Callable[..., None], *arguments: object) -> None:
        if not stop.is_set():
            loop.call_soon_threadsafe(function, *arguments)

    def run_kopf() -> None:
        while not stop.is_set():
            registry, settings = _configured(partial(in_loop, wake), partial(in_loop, note))
            try:
                kopf.run(
                    registry=registry,
                    settings=settings,
                    memories=_Forgetful(),
                    standalone=True,
                    # Its own choice needs a passwd entry, which an arbitrary user id lacks.
                    identity=OPERATOR,  # type: ignore[arg-type]
                    clusterwide=not namespaces,
                    namespaces=namespaces,
                    stop_flag=stop,
                )
            except Exception as error:
                log.warning("the watches stopped, and start again: %r", error)
            stop.wait(RESTART_SECONDS)

    threading.Thread(target=run_kopf, name="watches", daemon=True).start()
    try:
        await asyncio.Future()
    finally:
        stop.set()
