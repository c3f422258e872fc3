"""One pass over one PulsarCluster. It never waits, and it is the same whatever caused it."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from pulsar_operator.admin.bookie import BookieError
from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.actions import Announce, Apply
from pulsar_operator.api.declared import ClusterKey
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import Link
from pulsar_operator.api.load import History
from pulsar_operator.api.names import Environment
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.controllers.act import act, announce
from pulsar_operator.controllers.checks import Checks
from pulsar_operator.controllers.cluster_log import CLUSTER
from pulsar_operator.controllers.guard import GuardWatch
from pulsar_operator.controllers.lookout import Lookout, is_at_rest
from pulsar_operator.controllers.metrics import CLUSTER_METRICS
from pulsar_operator.controllers.observe import observe
from pulsar_operator.controllers.storage_watch import StorageWatch
from pulsar_operator.controllers.traffic import Pace, TrafficWatch
from pulsar_operator.controllers.warnings import Warnings
from pulsar_operator.controllers.watchlist import watchlist_for
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.cluster import Plan, plan_cluster
from pulsar_operator.plan.link import link_for
from pulsar_operator.plan.status import status_after, transitions

RESYNC_SECONDS = 30
REST_SECONDS_PER_CLUSTER, LONGEST_REST_SECONDS = 3, 900
QUIET = timedelta(minutes=10)


def _pause(status: ClusterStatus, seconds_unchanged: float, longest: float) -> float:
    """Nothing signals a change inside Pulsar, so it is polled: often while things move, less as they stay the same."""
    reconciling = status.condition("Reconciling")
    if reconciling and reconciling.status == "True":
        return min(1 + seconds_unchanged / 20, RESYNC_SECONDS)
    return max(RESYNC_SECONDS, min(4 * seconds_unchanged, longest))


@dataclass
class Memory:
    """What is kept between passes. Losing it costs only repeated work."""

    checks: Checks
    storage: StorageWatch
    traffic: TrafficWatch
    guard: GuardWatch
    lookout: Lookout
    watching: list[asyncio.Task[None]]
    version: str = ""
    """Of the resource, as the last pass read it."""
    history: History | None = None
    applied: dict[tuple[str, str], str] = field(default_factory=dict)
    last_change: float = field(default_factory=time.monotonic)
    announced: dict[str, datetime] = field(default_factory=dict)

    def stop(self) -> None:
        self.checks.forget_unasked()
        for watch in (self.storage, self.guard, self.lookout):
            watch.stop()
        for loop in self.watching:
            loop.cancel()

    def is_news(self, news: Announce, now: datetime) -> bool:
        if not news.may_flicker:
            return True
        if is_news := news.reason not in self.announced or now - self.announced[news.reason] > QUIET:
            self.announced[news.reason] = now
        return is_news


class ClusterController:
    def __init__(
        self,
        kube: Kube,
        pulsar: Pulsar,
        environment: Environment,
        wake: Callable[[ClusterKey], None],
        spawn: Callable[[Coroutine[None, None, None]], asyncio.Task[None]] = asyncio.create_task,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._kube, self._pulsar, self.environment = kube, pulsar, environment
        self._wake, self._spawn, self._clock = wake, spawn, clock
        self._warnings, self._pace = Warnings(kube), Pace()
        self.memories: dict[ClusterKey, Memory] = {}
        self.tell: Callable[[ClusterKey, Link | None, GuardWatch | None], None] = lambda *_: None
        """Called after each pass, with None if the cluster is gone."""

    def _memory(self, key: ClusterKey) -> Memory:
        if key not in self.memories:
            wake = partial(self._wake, key)
            storage = StorageWatch(self._pulsar, self._clock, wake)
            traffic = TrafficWatch(self._pulsar, self._clock, wake, self._pace)
            guard = GuardWatch(self._kube, self._pulsar, self._clock, wake, lambda: len(self.memories))
            loops = [self._spawn(traffic.run()), self._spawn(guard.run())]
            self.memories[key] = Memory(
                Checks(wake), storage, traffic, guard, Lookout(self._kube, self._pulsar, wake), loops
            )
        return self.memories[key]

    def _forget(self, key: ClusterKey) -> None:
        if forgotten := self.memories.pop(key, None):
            forgotten.stop()
        CLUSTER_METRICS.forget(key)

    def has_missed(self, key: ClusterKey, version: str) -> bool:
        return key in self.memories and self.memories[key].version != version

    def stop(self) -> None:
        """Another operator may be taking over, so nothing may go on in the background."""
        for key in list(self.memories):
            self._forget(key)

    async def _plan(self, memory: Memory, resource: Object) -> tuple[Observation, Plan]:
        seen = await observe(
            self._kube, self._pulsar, self._warnings, memory.checks, self.environment, resource, self._clock()
        )
        seen.applied = memory.applied = {
            child: r for child, r in memory.applied.items() if child[1] in seen.objects[child[0]]
        }
        seen.load, seen.relocating, seen.history = memory.traffic.load, memory.traffic.relocating, memory.history
        seen.survey, seen.disks = memory.storage.survey.latest, memory.storage.disks.latest or {}
        seen.guard = memory.guard.follow(seen)
        # Deciding over very many topics must hold up no other cluster.
        plan = await asyncio.to_thread(plan_cluster, seen) if seen.load else plan_cluster(seen)
        memory.history = plan.decision.history if plan.decision else None
        memory.storage.follow(seen, plan)
        if failure := memory.storage.survey.failure:
            plan.progress = "; ".join(filter(None, (plan.progress, f"the ledgers could not be read: {failure}")))
        memory.traffic.follow(watchlist_for(seen, plan.cluster))
        if seen.paused:
            memory.traffic.abandon_steps()
        return seen, plan

    async def _carry_out(self, memory: Memory, seen: Observation, plan: Plan) -> Exception | None:
        """Notes in the plan what was refused, and returns the failure that calls for another try."""
        refusals = []
        try:
            for action in [*plan.actions]:
                try:
                    await act(self._kube, self._pulsar, memory.traffic, seen, action)
                except Refusal as refusal:
                    refusals.append(refusal)
                    if not (isinstance(action, Apply) and action.was_rejected):
                        plan.actions = []
                        break
                    plan.actions.remove(action)
        except (ApiError, BookieError, ZooKeeperError) as error:
            if not (isinstance(error, ApiError) and error.is_stale):
                plan.progress = f"trying again after: {error}"
                return error
        finally:
            plan.refusals[:0] = refusals
        return None

    async def reconcile(self, key: ClusterKey) -> float | None:
        """Returns the seconds until the next pass, or None if the cluster is gone."""
        kube, resource = self._kube, await self._kube.get("PulsarCluster", *key)
        if not resource or "deletionTimestamp" in resource["metadata"]:
            self._forget(key)
            self.tell(key, None, None)
            return None
        CLUSTER.set("/".join(key))
        memory = self._memory(key)
        memory.version = resource["metadata"]["resourceVersion"]
        memory.lookout.stop()
        seen, plan = await self._plan(memory, resource)

        failure = await self._carry_out(memory, seen, plan)
        status = status_after(seen, plan)
        CLUSTER_METRICS.show(key, seen, plan, status)
        self.tell(key, link_for(seen, plan, status), memory.guard)
        if status != seen.status:
            await kube.replace(resource | {"status": status.dump()}, "/status")
            memory.last_change = time.monotonic()
            for news in transitions(seen.status, status, plan):
                if memory.is_news(news, seen.now):
                    await announce(kube, resource, news, seen.now)
        if failure:
            raise failure
        return 0.1 if plan.actions else self._rest(memory, seen, plan, status)

    def _rest(self, memory: Memory, seen: Observation, plan: Plan, status: ClusterStatus) -> float:
        longest = min(REST_SECONDS_PER_CLUSTER * len(self.memories), LONGEST_REST_SECONDS) * is_at_rest(plan, status)
        if (pause := _pause(status, time.monotonic() - memory.last_change, longest)) > RESYNC_SECONDS:
            memory.lookout.start(seen, len(self.memories))
        return pause
