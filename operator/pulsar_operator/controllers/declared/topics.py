"""A PulsarTopic."""

import asyncio

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.declared import NAMESPACE, parent_of
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.guard import TOPIC_SCHEME
from pulsar_operator.api.messaging import TopicSpec
from pulsar_operator.api.replay import EARLIEST, LATEST
from pulsar_operator.controllers.declared.letters import delete_letters, keep_letters, raise_alarm
from pulsar_operator.controllers.declared.policies import keep_policies, unsafe_quorum
from pulsar_operator.controllers.declared.replays import replay_once
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar
from pulsar_operator.plan.declared_status import is_settled
from pulsar_operator.plan.letters import letter_topics
from pulsar_operator.render.policies import topic_policies


def _note_dropped(work: Work) -> None:
    earlier, names = (
        {each["name"] for each in work.resource.get(part, {}).get("subscriptions", [])} for part in ("status", "spec")
    )
    for name in earlier - names:
        cure = f"To drop its backlog: kubectl pulsar unsubscribe {work.path} {name}"
        work.news.append(Announce("SubscriptionKept", f"{name} has left the spec, and stays in Pulsar. {cure}", True))


async def _create(work: Work, partitions: int) -> None:
    work.await_parent()
    parent = parent_of(work.path)
    if not work.site.owner(parent) and not await work.site.api.read(parent):
        raise work.no_parent(NAMESPACE)
    work.changes.append("the topic")
    try:
        await work.site.api.create_topic(work.path, partitions)
    except BrokerError as error:
        raise refusal_by_pulsar(error, "spec.partitions" if partitions else "spec.name") from None


async def _grow(work: Work, found: int, wanted: int) -> int:
    if not 0 < found < wanted:
        has = f"has {found} partitions, and Pulsar cannot remove any" if found else "exists without partitions"
        cure = f"write {found}, or declare a topic with another name"
        work.refusals.append(Refusal(f"spec.partitions: the topic {has}: {cure}", "PartitionsFixed"))
        return found
    work.changes.append("partitions")
    try:
        await work.site.api.ask("POST", work.path, "/partitions?updateLocalTopicOnly=true", wanted)
    except BrokerError as error:
        work.refusals.append(refusal_by_pulsar(error, "spec.partitions"))
        return found
    return wanted


async def _subscriptions(work: Work, partitions: int) -> set[str]:
    api = work.site.api
    try:
        return (await api.stored(work.path))[0]
    except BrokerError as error:
        if not partitions or not error.status:
            raise
    # A partition was deleted by hand, or its creation was cut short.
    await api.ask("POST", work.path, "/createMissedPartitions")
    return (await api.stored(work.path))[0]


async def reconcile(work: Work) -> None:
    raise_alarm(work)
    _note_dropped(work)
    api, spec = work.site.api, work.spec(TopicSpec)
    if any(letters.path == work.path for letters in letter_topics(work.resource)):
        raise Refusal("spec.subscriptions: a retry or dead-letter topic cannot be the topic itself: name another")
    if not work.site.link.is_ready:
        raise Waiting("WaitingForCluster", "The cluster is not Ready")
    if is_settled(work.resource):
        await api.prepare_policies(parent_of(work.path))
    found = await api.partitions(work.path)
    partitions = (spec.partitions or 0) if found is None else found
    if is_new := found is None:
        await _create(work, partitions)
    if spec.partitions not in (None, partitions):
        partitions = await _grow(work, partitions, spec.partitions or 0)
    await keep_policies(work, topic_policies(spec), is_new, {"quorum": unsafe_quorum(work, spec)})
    existing = await _subscriptions(work, partitions) if spec.subscriptions and not is_new else set()
    for each in (each for each in spec.subscriptions if each.name not in existing):
        work.changes.append(f"the subscription {each.name}")
        await api.subscribe(work.path, each.name, EARLIEST if each.start_at == "Earliest" else LATEST)
    work.status |= {"name": TOPIC_SCHEME + work.path, "partitions": partitions}
    letters = [*letter_topics(work.resource, partitions)]
    work.further_checks = len(letters)
    await asyncio.gather(*(keep_letters(work, each) for each in letters))
    for subscription, entry in zip(spec.subscriptions, work.status["subscriptions"], strict=True):
        if not (replay := subscription.replay):
            entry.pop("replayed", None)
        elif entry.get("replayed") != replay.id and await replay_once(work, subscription.name, replay, partitions):
            entry["replayed"] = replay.id


async def delete(work: Work) -> None:
    await delete_letters(work)
    await work.site.api.delete_topic(work.path)
