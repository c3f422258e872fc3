"""Reads all ledgers' metadata and the bookies' disk use, in the background, for as long as a plan needs them."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.api.ledgers import DiskUse, Survey
from pulsar_operator.api.observation import Observation
from pulsar_operator.controllers.background import Reading
from pulsar_operator.controllers.observe import leader_ip
from pulsar_operator.plan.cluster import Plan
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.storage_health import down_bookies, serving_bookies

SURVEY_PAUSE = timedelta(seconds=2)
DISK_PAUSE = timedelta(seconds=25)


class StorageWatch:
    def __init__(self, pulsar: Pulsar, clock: Callable[[], datetime], wake: Callable[[], None]) -> None:
        self._pulsar = pulsar
        self.survey = Reading[Survey](clock, wake)
        self.disks = Reading[dict[str, DiskUse]](clock, wake)
        self._absent: frozenset[str] = frozenset()

    def stop(self) -> None:
        self.survey.drop()
        self.disks.drop()

    def follow(self, seen: Observation, plan: Plan) -> None:
        record, metadata, leader = plan.record, trusted_metadata(seen, plan.record), leader_ip(seen)
        if not plan.cluster or not record or not metadata or not leader:
            self.stop()
            return

        async def survey() -> Survey:
            found = Survey(seen.now, metadata.registered, down_bookies(seen, record))
            await self._pulsar.count_ledgers(leader, found)
            return found

        async def disks() -> dict[str, DiskUse]:
            ips = {each.id: pod.ip for each in serving_bookies(seen, record) if (pod := seen.pod(each.pod)) and pod.ip}
            uses = await asyncio.gather(*map(self._pulsar.disk_use, ips.values()))
            return {bookie: use for bookie, use in zip(ips, uses, strict=True) if use and use.total}

        # A bookie that is back can get ledgers that the survey has not seen.
        if self._absent & metadata.registered:
            self.survey.drop()
        self._absent = down_bookies(seen, record) - metadata.registered
        if plan.needs_survey:
            self.survey.ask(survey, SURVEY_PAUSE)
        else:
            self.survey.drop()
        if plan.needs_survey or plan.cluster.spec.bookies.autoscale:
            self.disks.ask(disks, SURVEY_PAUSE if plan.needs_survey else DISK_PAUSE)
        else:
            self.disks.drop()
