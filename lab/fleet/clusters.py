"""Does for one cluster what Kubernetes and the start scripts would, until the operator calls it settled."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lab.fleet.endpoints import Endpoints, address
from pulsar_operator.api import znodes
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import FIRST_BOOKIE_PORT, Component, Names
from pulsar_operator.api.observation import CLAIM, secret_data
from pulsar_operator.kube.client import Kube

T = TypeVar("T")
NAME, DOMAIN, NODES = "pulsar", "fleet.test", 3
LONG_AGO = "2020-01-01T00:00:00Z"


def names_of(number: int) -> Names:
    return Names(NAME, f"team-{number}", DOMAIN)


async def eventually(look: Callable[[], Awaitable[T | None]], seconds: float = 300) -> T:
    async with asyncio.timeout(seconds):
        while not (found := await look()):  # noqa: ASYNC110
            await asyncio.sleep(1)
    return found


class SimulatedCluster:
    def __init__(self, kube: Kube, endpoints: Endpoints, number: int) -> None:
        self._kube, self._endpoints, self._number, self.names = kube, endpoints, number, names_of(number)
        self.tree, self._pods = endpoints.trees[number], 0

    async def _make(self, kind: str, metadata: Object, spec: Object, status: Object) -> None:
        manifest = {"kind": kind, "metadata": metadata | {"namespace": self.names.namespace}, "spec": spec}
        await self._kube.set_status(await self._kube.create(manifest), status)

    async def _make_pod(self, owner: Object, ordinal: int) -> None:
        name, template = f"{owner['metadata']['name']}-{ordinal}", owner["spec"]["template"]
        volumes = [*template["spec"]["volumes"]]
        for claim in owner["spec"].get("volumeClaimTemplates", []):
            disk, labels = claim["metadata"]["name"], owner["spec"]["selector"]["matchLabels"]
            spec = claim["spec"] | {"volumeName": f"volume-{disk}-{name}", "storageClassName": "standard"}
            status = {"phase": "Bound", "capacity": spec["resources"]["requests"]}
            await self._make(CLAIM, {"name": f"{disk}-{name}", "labels": labels}, spec, status)
            volumes.append({"name": disk, "persistentVolumeClaim": {"claimName": f"{disk}-{name}"}})
        if owner["metadata"]["name"] == self.names.of(Component.BOOKIE):
            for parent in (znodes.COOKIES, znodes.WRITABLE):
                self.tree.put(f"{parent}/{name}-{FIRST_BOOKIE_PORT + ordinal}")
        self._pods += 1
        container, running = template["spec"]["containers"][0], {"running": {"startedAt": LONG_AGO}}
        state = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
        labels = template["metadata"]["labels"] | {"controller-revision-hash": "first"}
        await self._make(
            "Pod",
            template["metadata"] | {"name": name, "labels": labels},
            template["spec"] | {"volumes": volumes, "nodeName": f"node{ordinal % NODES}"},
            {
                "phase": "Running",
                "podIP": address(self._number, self._pods),
                "conditions": [{"type": kind, "status": "True", "lastTransitionTime": LONG_AGO} for kind in kinds],
                "containerStatuses": [state | {"ready": True, "started": True, "state": running}],
            },
        )

    async def _workloads(self) -> list[Object] | None:
        deployments = await self._kube.list("Deployment", self.names.namespace)
        if len(deployments) < 2:
            return None
        return [*reversed(await self._kube.list("StatefulSet", self.names.namespace)), *deployments]

    async def _has_settled(self) -> bool:
        resource = await self._kube.get("PulsarCluster", self.names.namespace, NAME) or {}
        return {"CanPublish", "Settled"} <= {each["reason"] for each in resource["status"].get("conditions", [])}

    async def declare(self, spec: Object) -> None:
        metadata = {"name": NAME, "namespace": self.names.namespace}
        await self._kube.create({"kind": "PulsarCluster", "metadata": metadata, "spec": spec})

    async def await_workloads(self) -> list[Object]:
        return await eventually(self._workloads, 3600)

    async def make_pods(self) -> None:
        self.tree.put(znodes.AUDITOR)
        self.tree.put(znodes.RECOVERY_DELAY, b"300")
        secret = await self._kube.get("Secret", self.names.namespace, self.names.broker_secret)
        self._endpoints.present(self.names.host(Component.BROKER), secret_data(secret or {}))
        for workload in await self.await_workloads():
            replicas = workload["spec"]["replicas"]
            revision = {"updateRevision": "first"} if workload["kind"] == "StatefulSet" else {}
            await self._kube.set_status(workload, {"replicas": replicas, "observedGeneration": 1, **revision})
            for ordinal in range(replicas):
                await self._make_pod(workload, ordinal)

    async def await_settled(self) -> None:
        await eventually(self._has_settled, 3600)

    async def edit(self, rate: int) -> None:
        """Returns when a changed broker setting has reached ZooKeeper."""
        resource = await self._kube.get("PulsarCluster", self.names.namespace, NAME)
        await self._kube.patch(resource or {}, {"spec": {"brokers": {"config": {"dispatchThrottlingRateInMsg": rate}}}})
        async with asyncio.timeout(120):
            while f'"{rate}"'.encode() not in self.tree.nodes.get(znodes.DYNAMIC_SETTINGS, (b"",))[0]:
                self.tree.changed.clear()
                await self.tree.changed.wait()
