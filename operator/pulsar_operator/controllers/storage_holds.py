"""Holds back the storage's own background work: auto-recovery, and compaction."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from pulsar_operator.admin.bookie import BookieError
from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.zookeeper import RecoveryHold
from pulsar_operator.controllers.background import job
from pulsar_operator.controllers.guard_orders import Orders
from pulsar_operator.controllers.guard_record import GuardRecord

RENEW_AFTER = timedelta(seconds=10)


class StorageHolds:
    def __init__(self, pulsar: Pulsar, record: GuardRecord, clock: Callable[[], datetime]) -> None:
        self._pulsar, self._record = pulsar, record
        self._recovery, self._compaction = job(clock), job(clock)
        self._hold: RecoveryHold | None = None

    def stop(self) -> None:
        self._compaction.drop()
        self._release_recovery()

    def _release_recovery(self) -> None:
        self._recovery.drop()
        if self._hold:
            self._hold.release()
        self._hold = None

    def hold_recovery(self, orders: Orders, is_held: bool) -> None:
        # After a failure, the servers may have new addresses.
        if self._recovery.failure or not is_held:
            self._release_recovery()
        elif orders.zookeepers:
            self._hold = self._hold or self._pulsar.recovery_hold(orders.zookeepers)
            self._recovery.ask(self._hold.renew, RENEW_AFTER)

    def hold_compaction(self, orders: Orders, is_held: bool) -> None:
        if is_held or self._record.held.compaction:
            self._compaction.ask(partial(self._switch_compaction, orders, is_held), RENEW_AFTER)

    async def _switch_compaction(self, orders: Orders, is_held: bool) -> None:
        async def compacts(pod: str) -> bool:
            with suppress(BookieError):
                return await self._pulsar.is_compacting(orders.bookies[pod])
            return False

        async def switch(pod: str, is_on: bool) -> bool:
            with suppress(BookieError):
                if ip := orders.all_bookies.get(pod):
                    await self._pulsar.set_compacting(ip, is_on)
                return True
            return False

        if is_held:
            answers = await asyncio.gather(*map(compacts, orders.bookies))
            pods = [pod for pod, answer in zip(orders.bookies, answers, strict=True) if answer]
            await self._record.change(lambda held: held.but(compaction=tuple(sorted({*held.compaction, *pods}))))
            self._record.touched.update(pods)
            await asyncio.gather(*(switch(pod, False) for pod in pods))
        else:
            pods = list(self._record.held.compaction)
            answers = await asyncio.gather(*(switch(pod, True) for pod in pods))
            left = tuple(pod for pod, answer in zip(pods, answers, strict=True) if not answer)
            await self._record.change(lambda held: held.but(compaction=left))
