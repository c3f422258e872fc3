"""Lets a cluster at rest do with few passes. It reads only what no watch reports, and asks for a pass if that moves."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.controllers.observe import leader_ip, users_secrets
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.cluster import Plan
from pulsar_operator.sizing.budget import clamp

LOOK_SECONDS, LONGEST_LOOK_SECONDS = 30, 120
LOOKS_PER_SECOND = 3
"""For all clusters together."""


def is_at_rest(plan: Plan, status: ClusterStatus) -> bool:
    """Only passes let an autoscaler decide, and follow the keys of peers."""
    spec, reasons = plan.cluster and plan.cluster.spec, {each.reason for each in status.conditions or ()}
    needs_passes = not spec or spec.brokers.autoscale or spec.bookies.autoscale or spec.peers
    return {"Settled", "FullRedundancy"} <= reasons and not needs_passes


class Lookout:
    def __init__(self, kube: Kube, pulsar: Pulsar, wake: Callable[[], None]) -> None:
        self._kube, self._pulsar, self._wake = kube, pulsar, wake
        self._task: asyncio.Task[None] | None = None

    def start(self, seen: Observation, crowd: int) -> None:
        """It keeps nothing of the pods, which are most of an observation."""
        pause = clamp(crowd // LOOKS_PER_SECOND, LOOK_SECONDS, LONGEST_LOOK_SECONDS)
        leader, known = leader_ip(seen) or "", (seen.metadata, seen.users_secrets)
        namespace, spec = seen.names.namespace, seen.resource["spec"]

        async def look() -> None:
            with suppress(ApiError, ZooKeeperError):
                found = known
                while found == known:
                    await asyncio.sleep(pause * random.uniform(0.8, 1))
                    found = await self._pulsar.read_metadata(leader), await users_secrets(self._kube, namespace, spec)

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                self._wake()

        self._task = asyncio.create_task(look())
        self._task.add_done_callback(ended)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None
