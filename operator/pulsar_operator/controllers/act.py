"""Carries out one action."""

import logging
import time
from datetime import datetime
from http import HTTPStatus

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.api.actions import Action, Announce, Apply, Delete, Patch, Relocate, SetReadOnly, Store
from pulsar_operator.api.errors import name_taken, rejection
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import API_VERSION, OPERATOR, is_ours
from pulsar_operator.api.observation import Observation
from pulsar_operator.controllers.observe import leader_ip
from pulsar_operator.controllers.traffic import TrafficWatch
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.children import live_twin, receipt

log = logging.getLogger(__name__)


async def _apply(kube: Kube, seen: Observation, manifest: Object) -> None:
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    if not live_twin(seen, manifest):
        # It was not among the labelled objects, so one of this name is someone else's, unless it lost its label.
        other = await kube.get(kind, seen.names.namespace, name)
        if other and not is_ours(other):
            raise name_taken(other)
    seen.applied[kind, name] = receipt(await kube.apply(manifest), manifest)


async def _store(kube: Kube, manifest: Object, earlier: Object | None) -> None:
    if earlier:
        labels = earlier["metadata"].get("labels", {}) | manifest["metadata"]["labels"]
        await kube.replace(manifest | {"metadata": earlier["metadata"] | {"labels": labels}})
    else:
        await kube.create(manifest)


async def announce(kube: Kube, resource: Object, news: Announce, when: datetime) -> None:
    meta, now = resource["metadata"], f"{when:%FT%TZ}"
    log.info("%s/%s: %s: %s", meta["namespace"], meta["name"], news.reason, news.message)
    involved = {key: meta[key] for key in ("name", "namespace", "uid")}
    event = {
        "kind": "Event",
        "metadata": {"name": f"{meta['name'][:200].rstrip('.-')}.{time.time_ns():x}", "namespace": meta["namespace"]},
        "involvedObject": involved | {"apiVersion": API_VERSION, "kind": resource["kind"]},
        "type": "Warning" if news.warning else "Normal",
        "reason": news.reason,
        "message": news.message,
        "source": {"component": OPERATOR},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await kube.create(event)
    except ApiError as error:
        log.warning("%s/%s: an Event was not posted: %s", meta["namespace"], meta["name"], error)


def _is_final(error: ApiError) -> bool:
    # Server-side apply answers 500 to a misspelt field.
    rejections = (
        HTTPStatus.BAD_REQUEST,
        HTTPStatus.FORBIDDEN,
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        HTTPStatus.UNPROCESSABLE_ENTITY,
    )
    return error.status in rejections or "typed patch object" in str(error)


async def act(kube: Kube, pulsar: Pulsar, traffic: TrafficWatch, seen: Observation, action: Action) -> None:
    try:
        match action:
            case Apply(manifest):
                await _apply(kube, seen, manifest)
            case Store(manifest, earlier):
                await _store(kube, manifest, earlier)
            case Patch(target, changes):
                await kube.patch(target, changes)
            case Delete(target, keep_dependents, at_once):
                await kube.delete(target, keep_dependents, at_once)
            case SetReadOnly(ip, read_only):
                await pulsar.set_read_only(ip, read_only)
            case Relocate(steps):
                traffic.relocate(steps)
            case Announce():
                await announce(kube, seen.resource, action, seen.now)
            case _:
                leader = leader_ip(seen)
                assert leader, "metadata is planned only after the leader has answered"
                await pulsar.write_metadata(leader, action)
    except ApiError as error:
        if isinstance(action, Apply | Store) and _is_final(error):
            raise rejection(action.manifest, error) from None
        raise
