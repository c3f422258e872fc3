"""A declared replay. It is recorded in the topic's properties, so that a re-created resource does not repeat it."""

from datetime import datetime

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.cursors import move, outlook, partition_paths
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.messaging import Replay
from pulsar_operator.api.names import GROUP
from pulsar_operator.api.replay import LATEST, read_target
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar

DONE = "done"


async def _replay(work: Work, subscription: str, replay: Replay, partitions: int) -> None:
    api, key = work.site.api, f"{GROUP}/replay/{subscription}/{replay.id}"
    if (mark := (await api.read(work.path, "/properties") or {}).get(key)) == DONE:
        return
    # A second try goes to the same place, and so skips no message that came after the first.
    began = datetime.fromisoformat(mark) if mark else work.now
    target = read_target(replay.to, began)
    paths, at = partition_paths(work.path, partitions, target), began if mark and target.at == LATEST else target.at
    if target.is_message and not ((found := await outlook(api, paths[0], subscription, at)) and found.reaches):
        raise ValueError("the topic holds no message with that id")
    await api.ask("PUT", work.path, "/properties", {key: began.isoformat()})
    await move(api, paths, subscription, at)
    await api.ask("PUT", work.path, "/properties", {key: DONE})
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
