"""How long test messages through one broker have taken of late."""

from collections.abc import Callable
from datetime import datetime, timedelta

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.canary import Canary
from pulsar_operator.controllers.background import job
from pulsar_operator.controllers.cluster_log import ClusterLog
from pulsar_operator.guard.decision import HARMFUL_SECONDS

log = ClusterLog(__name__)

REMEMBERED = timedelta(seconds=3)
RETRY_AFTER = timedelta(seconds=2)
ROUND_TRIPS_TO_OPEN = 6


class Probe:
    def __init__(self, canary: Canary, clock: Callable[[], datetime]) -> None:
        self._canary, self._clock = canary, clock
        self._job = job(clock)
        self._waits: list[tuple[datetime, float]] = []
        self._under_way: tuple[datetime, int] | None = None
        self._has_failed = False

    def _so_far(self) -> list[float]:
        return [(self._clock() - self._under_way[0]).total_seconds() / self._under_way[1]] if self._under_way else []

    async def _step(self) -> None:
        self._under_way = self._clock(), 1 if self._canary.is_open else ROUND_TRIPS_TO_OPEN
        try:
            await self._canary.step()
            self._has_failed = False
        except BrokerError as error:
            if not self._has_failed:
                log.warning("%s", error)
            self._has_failed = True
        now, (wait,), self._under_way = self._clock(), self._so_far(), None
        self._waits = [each for each in self._waits if now - each[0] < REMEMBERED]
        # One that has timed out tells as much as one that was answered. One that failed at once tells nothing.
        self._waits += [(now, wait)] if not self._has_failed or wait > HARMFUL_SECONDS else []

    def ask(self, pause: timedelta) -> None:
        self._job.ask(self._step, max(pause, RETRY_AFTER) if self._has_failed else pause)

    def stop(self) -> None:
        self._job.drop()
        self._canary.close()

    @property
    def wait(self) -> float | None:
        return max([*self._so_far(), *(wait for _, wait in self._waits)], default=None)
