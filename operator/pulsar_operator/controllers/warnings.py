"""Warning Events, which are the only place where Kubernetes says why it cannot make a pod or a volume."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from pulsar_operator.api.fields import Object
from pulsar_operator.kube.client import ApiError, Kube

FRESH_SECONDS = 5
KEEP_SECONDS = 120
_TELLING = ("FailedCreate", "ProvisioningFailed", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


@dataclass
class _Listing:
    reading: asyncio.Task[None] | None = None
    asked: float = 0
    expires: float = 0
    by_uid: dict[str, Object] = field(default_factory=dict)


def _newest(events: list[Object]) -> dict[str, Object]:
    """The one that first occurred last. Summaries are a last resort, because their text changes on every retry."""
    telling = [event for event in events if event.get("reason") in _TELLING]
    telling.sort(
        key=lambda event: (not event["message"].startswith("(combined"), event["metadata"]["creationTimestamp"])
    )
    return {event["involvedObject"].get("uid"): {key: event[key] for key in ("reason", "message")} for event in telling}


class Warnings:
    """Listing Events costs as much as the namespace has, so its clusters share one listing."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._listings: dict[str, _Listing] = {}

    async def of(self, namespace: str) -> dict[str, Object]:
        now = time.monotonic()
        self._listings = {name: kept for name, kept in self._listings.items() if now < kept.asked + KEEP_SECONDS}
        listing = self._listings.setdefault(namespace, _Listing())
        listing.asked = now
        # Only the first pass waits for a listing; later ones take the last while the next is read.
        if now >= listing.expires and (not listing.reading or listing.reading.done()):
            listing.reading = asyncio.create_task(self._read(namespace, listing))
        if not listing.expires and listing.reading:
            await asyncio.shield(listing.reading)
        return listing.by_uid

    async def _read(self, namespace: str, listing: _Listing) -> None:
        with suppress(ApiError):
            listing.by_uid = _newest(await self._kube.list("Event", namespace, fieldSelector="type=Warning"))
        listing.expires = time.monotonic() + FRESH_SECONDS
