"""Warning Events, which are the only place where Kubernetes says why it cannot make a pod or a volume."""

import asyncio
import time
from dataclasses import dataclass, field

from pulsar_operator.api.fields import Object
from pulsar_operator.kube.client import Kube

FRESH_SECONDS = 5
_TELLING = ("FailedCreate", "ProvisioningFailed", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


@dataclass
class _Listing:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    expires: float = 0
    by_uid: dict[str, Object] = field(default_factory=dict)


def _newest(events: list[Object]) -> dict[str, Object]:
    """By first occurrence, and without the summaries, whose text changes on every retry and would churn the status."""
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
        self._listings = {
            name: kept for name, kept in self._listings.items() if kept.expires > now or kept.lock.locked()
        }
        listing = self._listings.setdefault(namespace, _Listing())
        async with listing.lock:
            if listing.expires <= now:
                listing.by_uid = _newest(await self._kube.list("Event", namespace, fieldSelector="type=Warning"))
                listing.expires = time.monotonic() + FRESH_SECONDS
        return listing.by_uid
