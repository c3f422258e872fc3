"""A declared replay. It is recorded in the topic's properties, so that a re-created resource does not repeat it."""

import asyncio
from datetime import datetime

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.cursors import move, outlook, partition_paths
from pulsar_operator.admin.resources import Resources
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Model
from pulsar_operator.api.messaging import Replay
from pulsar_operator.api.names import GROUP
from pulsar_operator.api.replay import LATEST, Target, read_target
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar

DONE = "done"


class _Progress(Model):
    began: datetime
    """A second try goes to the same place, and so skips no message that came after the first."""
    moved: frozenset[int] = frozenset()
    """The partitions."""


async def _move(api: Resources, path: str, subscription: str, target: Target) -> None:
    if not (found := await outlook(api, path, subscription, target.at)):
        raise BrokerError("a partition lacks the subscription")
    if target.is_message and not found.reaches:
        raise ValueError("the topic holds no message with that id")
    # Nobody has seen a preview, so what is still unread is not passed over.
    await move(api, path, subscription, found.oldest_unread if found.skipped else target.at)


async def _replay(work: Work, subscription: str, replay: Replay, partitions: int) -> None:
    api, key = work.site.api, f"{GROUP}/replay/{subscription}/{replay.id}"
    if (mark := (await api.read(work.path, "/properties") or {}).get(key)) == DONE:
        return
    progress = _Progress.model_validate_json(mark) if mark else _Progress(began=work.now)
    target = read_target(replay.to, progress.began)
    left = {n: path for n, path in enumerate(partition_paths(work.path, partitions, target)) if n not in progress.moved}
    if not mark:
        await api.ask("PUT", work.path, "/properties", {key: progress.model_dump_json()})
    if target.at == LATEST:
        moves = [move(api, path, subscription, progress.began if mark else LATEST) for path in left.values()]
    else:
        moves = [_move(api, path, subscription, target) for path in left.values()]
    failures = dict(zip(left, await asyncio.gather(*moves, return_exceptions=True), strict=True))
    moved, failure = {n for n in left if not failures[n]}, next(filter(None, failures.values()), None)
    if moved or not failure:
        after = progress.but(moved=progress.moved | moved).model_dump_json() if failure else DONE
        await api.ask("PUT", work.path, "/properties", {key: after})
    if failure:
        raise failure
    work.news.append(Announce("Replayed", f"{subscription} was moved to {replay.to.strip()}, for replay {replay.id}"))


async def replay_once(work: Work, subscription: str, replay: Replay, partitions: int) -> bool:
    """Whether it has been done, now or earlier."""
    field = f"spec.subscriptions[{subscription}].replay.to"
    try:
        await _replay(work, subscription, replay, partitions)
    except ValueError as error:
        work.refusals.append(Refusal(f"{field}: {error}"))
    except BrokerError as error:
        work.refusals.append(refusal_by_pulsar(error, field))
    else:
        return True
    return False
