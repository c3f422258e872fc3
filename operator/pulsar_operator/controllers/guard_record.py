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


class GuardRecord:
    def __init__(self, kube: Kube, names: Names, live: Object | None) -> None:
        self._kube, self._names, self._turn = kube, names, asyncio.Lock()
        self._is_sure = True
        self._take(live)

    def _take(self, live: Object | None) -> None:
        self._live, self.held = live, Held()
        if live:
            try:
                self.held = Held.model_validate_json(live.get("data", {}).get(HELD_KEY, ""))
            except ValidationError:
                log.warning(
                    "%s/%s cannot be read, and will be replaced", self._names.namespace, self._names.guard_record
                )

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
            if not self._is_sure:
                self._take(await self._kube.get("ConfigMap", self._names.namespace, self._names.guard_record))
                self._is_sure = True
            if (held := edit(self.held)) != self.held:
                try:
                    self._live, self.held = await self._write(held), held
                except ApiError:
                    self._is_sure = False
                    raise
