"""The operator's life: stand by, lead for as long as the Lease holds, and stand by again."""

import asyncio
import logging
import signal
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, replace

from prometheus_client import Gauge

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.api.declared import ClusterKey, ResourceKey
from pulsar_operator.api.names import Environment
from pulsar_operator.controllers.cluster import RESYNC_SECONDS, ClusterController
from pulsar_operator.controllers.declared.controller import DeclaredController
from pulsar_operator.kube.client import PROMETHEUS_GROUP, ApiError, Kube, connected
from pulsar_operator.runtime import health, memory
from pulsar_operator.runtime.lease import Lease
from pulsar_operator.runtime.listing import relist
from pulsar_operator.runtime.queue import WORKERS, WorkQueue
from pulsar_operator.runtime.tasks import ending_new_tasks
from pulsar_operator.runtime.watches import watch

log = logging.getLogger(__name__)
CLUSTERS_AT_ONCE = 3
LEADING = Gauge("pulsar_operator_leading", "Whether this process holds the Lease")


@dataclass(frozen=True)
class Settings:
    namespace: str
    watch_namespaces: tuple[str, ...]
    pulsar_repository: str
    dns_domain: str
    port: int


class Operator:
    def __init__(self, kube: Kube, lease_kube: Kube, settings: Settings) -> None:
        self._kube, self._lease_kube, self._settings = kube, lease_kube, settings
        self.is_ready = False

    async def _clusters(self) -> dict[ClusterKey, str]:
        """With their versions. A listed namespace may have been deleted, with the operator's role in it."""
        found, failures, scopes = [], [], self._settings.watch_namespaces or (None,)
        for scope in scopes:
            try:
                found += await self._kube.list_metadata("PulsarCluster", scope)
            except ApiError as error:
                log.warning("cannot list PulsarClusters; are the definition and the roles installed? %s", error)
                failures.append(error)
        if len(failures) == len(scopes):
            raise failures[0]
        return {(each["namespace"], each["name"]): each["resourceVersion"] for each in found}

    async def _environment(self) -> Environment:
        settings = self._settings
        while True:
            try:
                # kopf would not notice a resource definition that arrives after it has started.
                await self._clusters()
                on_openshift = await self._kube.serves_group("security.openshift.io")
                break
            except ApiError:
                await asyncio.sleep(2)
        serves_others = set(settings.watch_namespaces) != {settings.namespace}
        return Environment(
            settings.namespace, settings.dns_domain, settings.pulsar_repository, serves_others, on_openshift
        )

    async def _resync(self, queue: WorkQueue[ClusterKey], controller: ClusterController) -> None:
        while True:
            with suppress(ApiError):
                has_prometheus = await self._kube.serves_group(PROMETHEUS_GROUP)
                controller.environment = replace(controller.environment, has_prometheus=has_prometheus)
            with suppress(ApiError):
                for key, version in (await self._clusters()).items():
                    (queue.wake if controller.has_missed(key, version) else queue.add)(key)
            await asyncio.sleep(RESYNC_SECONDS)

    async def _lead(self, lease: Lease, environment: Environment) -> None:
        queue, declared_queue = WorkQueue[ClusterKey](CLUSTERS_AT_ONCE), WorkQueue[ResourceKey]()
        served = self._settings.watch_namespaces
        pulsar = Pulsar()
        controller = ClusterController(self._kube, pulsar, environment, queue.wake)
        declared = DeclaredController(self._kube, pulsar, served, declared_queue.wake, queue.wake)
        controller.tell, declared_queue.lane = declared.follow, declared.lane
        async with aclosing(pulsar), AsyncExitStack() as stack, asyncio.TaskGroup() as group, ending_new_tasks():
            stack.callback(controller.stop)
            stack.callback(declared.stop)
            work = (
                queue.run(controller.reconcile),
                declared_queue.run(declared.reconcile),
                watch(served, queue.wake, declared.catalog.note),
                relist(self._kube, declared, served),
                self._resync(queue, controller),
                memory.keep_tidy(),
            )
            for job in work:
                group.create_task(job)
            await lease.hold()

    async def run(self) -> None:
        environment = await self._environment()
        self.is_ready = True
        lease = Lease(self._lease_kube, self._settings.namespace, f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}")
        try:
            while True:
                await lease.acquire()
                log.info("leading, with DNS domain %s", environment.dns_domain)
                with LEADING.track_inprogress():
                    await self._lead(lease, environment)
                log.warning("the Lease could not be renewed; standing by")
        finally:
            await lease.release()


async def serve(settings: Settings) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    memory.tune()
    # Every pass may be in a ZooKeeper call, and name lookups need threads too.
    loop.set_default_executor(ThreadPoolExecutor(4 * WORKERS))
    for stop in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(stop, task.cancel)
    with suppress(asyncio.CancelledError):
        # The Lease has connections of its own, so that its renewal never queues behind busy passes.
        async with connected() as kube, connected() as lease_kube:
            operator = Operator(kube, lease_kube, settings)
            async with health.serving(settings.port, lambda: operator.is_ready):
                await operator.run()
