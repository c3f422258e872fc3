"""The roll of auto-recovery, its pause, and the time for which it waits for an absent bookie."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, SetNode
from pulsar_operator.api.cluster import AutoRecovery, ClusterSpec
from pulsar_operator.api.errors import Refusal, validated
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.plan.children import contains, ensure, live_twin
from pulsar_operator.plan.roll import WAITING, Roll, deferral, is_broken, is_held
from pulsar_operator.plan.storage_health import serving_bookies
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.conf import conf_keys
from pulsar_operator.render.storage_conf import RECOVERY_DELAY_KEY, RECOVERY_DELAY_SECONDS

LONGEST_PAUSE = timedelta(days=7)


def paused_until(seen: Observation) -> datetime | None:
    text = seen.resource["spec"].get("autoRecovery", {}).get("pausedUntil")
    moment = validated(AutoRecovery, {"pausedUntil": text}, "spec.autoRecovery").paused_until
    until = datetime.fromisoformat(moment) if moment else None
    if until and until - seen.now > LONGEST_PAUSE:
        raise Refusal(f"spec.autoRecovery.pausedUntil is over {LONGEST_PAUSE.days} days away: write an earlier time")
    return until if until and until > seen.now else None


def roll_auto_recovery(seen: Observation, spec: ClusterSpec, deployment: Object, storage: Roll) -> Roll:
    live, actions = live_twin(seen, deployment), list(ensure(seen, deployment))
    pods = seen.pods(Component.AUTO_RECOVERY)
    if not actions or not live or all(is_broken(seen, pod) for pod in pods):
        return Roll(actions)
    restarts = not contains(live["spec"]["template"], deployment["spec"]["template"])
    is_copying = seen.metadata and seen.metadata.under_replicated
    if restarts and not is_copying and (deferred := deferral(seen, spec, pods)):
        return Roll(deferred=deferred)
    if is_held(storage, deployment, [live]):
        return Roll(progress=f"auto-recovery is out of date; {WAITING}")
    return Roll(actions)


def write_delay(seen: Observation, cluster: Blueprint, metadata: Metadata, rolls_bookies: bool) -> Iterator[Action]:
    """A restart should start no copying. A longer delay holds that off, and lapses by itself if the operator dies."""
    delay = conf_keys(cluster, Component.AUTO_RECOVERY)[RECOVERY_DELAY_KEY]
    if not re.fullmatch(r"[0-9]{1,9}", delay):
        raise Refusal(f"spec.autoRecovery.config.{RECOVERY_DELAY_KEY} must be a whole number of seconds")
    if not (node := metadata.nodes.get(znodes.RECOVERY_DELAY)):
        return
    held, record = str(max(int(delay), RECOVERY_DELAY_SECONDS)), cluster.record
    is_restarting = node.data == held.encode() and len(serving_bookies(seen, record)) < len(record.bookies)
    wanted = held if (rolls_bookies or is_restarting) and not seen.paused else delay
    if node.data != wanted.encode():
        yield SetNode(znodes.RECOVERY_DELAY, wanted.encode(), node.version)
