"""One pass over one PulsarCluster. It never waits, and it is the same whatever caused it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import Environment
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.controllers.act import act, announce
from pulsar_operator.controllers.checks import Checks
from pulsar_operator.controllers.observe import observe
from pulsar_operator.controllers.warnings import Warnings
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.cluster import plan_cluster
from pulsar_operator.plan.status import status_after, transitions

Key = tuple[str, str]
"""Namespace and name."""

RESYNC_SECONDS = 30


def _pause(status: ClusterStatus, seconds_unchanged: float) -> float:
    """Nothing signals a change inside Pulsar, so it is polled: often while things move, less as they stay the same."""
    reconciling = status.condition("Reconciling")
    if reconciling and reconciling.status == "True":
        return min(1 + seconds_unchanged / 20, RESYNC_SECONDS)
    return RESYNC_SECONDS


@dataclass
class Memory:
    """What is kept between passes. Losing it costs only repeated work."""

    checks: Checks
    applied: dict[tuple[str, str], str] = field(default_factory=dict)
    last_change: float = field(default_factory=time.monotonic)


class ClusterController:
    def __init__(self, kube: Kube, pulsar: Pulsar, environment: Environment, wake: Callable[[Key], None]) -> None:
        self._kube, self._pulsar, self._environment, self._wake = kube, pulsar, environment, wake
        self._warnings = Warnings(kube)
        self._memories: dict[Key, Memory] = {}

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until the next pass, or None if the cluster is gone."""
        kube, resource = self._kube, await self._kube.get("PulsarCluster", *key)
        if not resource or "deletionTimestamp" in resource["metadata"]:
            if forgotten := self._memories.pop(key, None):
                forgotten.checks.forget_unasked()
            return None
        memory = self._memories.setdefault(key, Memory(Checks(partial(self._wake, key))))
        seen = await observe(kube, self._pulsar, self._warnings, memory.checks, self._environment, resource)
        seen.applied = memory.applied = {
            child: r for child, r in memory.applied.items() if child[1] in seen.objects[child[0]]
        }
        plan = plan_cluster(seen)

        failure: Exception | None = None
        try:
            for action in plan.actions:
                await act(kube, self._pulsar, seen, action)
        except Refusal as refusal:
            plan.refusals.insert(0, refusal)
            plan.actions = []
        except (ApiError, ZooKeeperError) as error:
            if not (isinstance(error, ApiError) and error.is_stale):
                failure = error
                plan.progress = f"trying again after: {error}"

        status = status_after(seen, plan)
        if status != seen.status:
            await kube.replace(resource | {"status": status.dump()}, "/status")
            memory.last_change = time.monotonic()
            for news in transitions(seen.status, status):
                await announce(kube, seen, news)
        if failure:
            raise failure
        return 0.1 if plan.actions else _pause(status, time.monotonic() - memory.last_change)
