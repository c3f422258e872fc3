"""The guard's ConfigMap. It exists while there is something to undo, and outlives the PulsarCluster until then."""

import asyncio
import logging
from collections.abc import Callable

from pydantic import ValidationError

from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import HELD_KEY, Held
from pulsar_operator.api.names import Component, Names
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.render.blueprint import unowned

log = logging.getLogger(__name__)


def _version(live: Object | None) -> str | None:
    return live["metadata"]["resourceVersion"] if live else None


class GuardRecord:
    def __init__(self, kube: Kube, names: Names, live: Object | None) -> None:
        self._kube, self._names, self._turn = kube, names, asyncio.Lock()
        self.is_sure = True
        self._take(live)
        self.held = self._stored
        self.touched: set[str] = set()
        """The targets that this operator has capped, and the pods whose compaction it has suspended."""

    def compare(self, live: Object | None) -> None:
        """Another operator may have written it, or the first reading was stale."""
        self.is_sure &= _version(live) == _version(self._live)

    def _take(self, live: Object | None) -> None:
        self._live, self._stored = live, Held()
        if live:
            try:
                self._stored = Held.model_validate_json(live.get("data", {}).get(HELD_KEY, ""))
            except ValidationError:
                log.warning(
                    "%s/%s cannot be read, and will be replaced", self._names.namespace, self._names.guard_record
                )

    def _with_touched(self, stored: Held) -> Held:
        """Another operator may have dropped what this one still has to undo."""
        theirs = {target: rate for target, rate in self.held.theirs.items() if target in self.touched}
        compaction = self.touched.intersection(self.held.compaction).union(stored.compaction)
        return stored.but(theirs=theirs | stored.theirs, compaction=tuple(sorted(compaction)))

    async def _write(self, held: Held) -> Object | None:
        if held == Held() and self._live:
            await self._kube.delete(self._live, False, False)
            return None
        data = {HELD_KEY: held.model_dump_json(by_alias=True, exclude_none=True)}
        manifest = unowned(self._names, "ConfigMap", self._names.guard_record, Component.BROKER, data=data)
        if self._live:
            return await self._kube.replace(manifest | {"metadata": self._live["metadata"]})
        return await self._kube.create(manifest)

    async def change(self, edit: Callable[[Held], Held]) -> None:
        async with self._turn:
            if not self.is_sure:
                self._take(await self._kube.get("ConfigMap", self._names.namespace, self._names.guard_record))
                self.held, self.is_sure = self._with_touched(self._stored), True
            held = edit(self.held)
            self.touched &= {*held.theirs, *held.compaction}
            if held != self._stored:
                try:
                    self._live, self._stored = await self._write(held), held
                except ApiError:
                    self.is_sure = False
                    raise
            self.held = held
