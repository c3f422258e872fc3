"""kopf's watches. They only say which cluster to look at, so a missed event costs time and nothing else."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any

import kopf

from pulsar_operator.api.names import CLUSTER_LABEL, OPERATOR
from pulsar_operator.api.observation import OBSERVED_KINDS
from pulsar_operator.controllers.cluster import Key
from pulsar_operator.kube.client import KINDS

log = logging.getLogger(__name__)
RESTART_SECONDS = 2


def _configured(wake: Callable[[Key], None]) -> tuple[kopf.OperatorRegistry, kopf.OperatorSettings]:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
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

    for name in ("PulsarCluster", *OBSERVED_KINDS):
        group, _, version = KINDS[name].api_version.rpartition("/")
        plural, handler = KINDS[name].plural, on_cluster if name == "PulsarCluster" else on_child
        kopf.on.event(group, version, plural, id=plural, registry=registry)(handler)
        if handler is on_child:
            settings.watching.label_selectors[group, version, plural] = CLUSTER_LABEL
    return registry, settings


async def watch(namespaces: tuple[str, ...], wake: Callable[[Key], None]) -> None:
    """kopf gets a thread of its own, because it takes over signals and cancels every task in its loop when it stops."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def wake_from_thread(key: Key) -> None:
        if not stop.is_set():
            loop.call_soon_threadsafe(wake, key)

    def run_kopf() -> None:
        while not stop.is_set():
            registry, settings = _configured(wake_from_thread)
            try:
                kopf.run(
                    registry=registry,
                    settings=settings,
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
