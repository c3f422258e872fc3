"""A PulsarTopic."""

import asyncio

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.cursors import message_id
from pulsar_operator.admin.resources import subscription_of
from pulsar_operator.api.actions import Announce
from pulsar_operator.api.declared import NAMESPACE, ResourceKey, parent_of
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.guard import TOPIC_SCHEME
from pulsar_operator.api.messaging import TopicSpec
from pulsar_operator.api.replay import EARLIEST, LATEST, Position
from pulsar_operator.controllers.declared.policies import keep_policies, unsafe_quorum
from pulsar_operator.controllers.declared.replays import replay_once
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar
from pulsar_operator.plan.conditions import Finding
from pulsar_operator.plan.letters import LetterTopic, letter_topics
from pulsar_operator.render.policies import KEPT_IDLE, NEVER_DELETED, TTL, is_met, topic_policies


def _raise_alarm(work: Work) -> None:
    """It needs no call, so it comes before whatever can fail. A count that is not known stays as it was."""
    counts, earlier = work.site.dead_letters, {each["name"]: each for each in work.status.get("subscriptions", [])}
    names = [each["name"] for each in work.resource["spec"].get("subscriptions", [])]
    dead = [each for each in letter_topics(work.resource) if each.is_dead]
    work.status["subscriptions"] = entries = [earlier.get(name, {}) | {"name": name} for name in names]
    for entry in entries:
        if not (paths := [each.path for each in dead if each.source == entry["name"]]):
            entry.pop("deadLetters", None)
        elif all(path in counts for path in paths):
            entry["deadLetters"] = sum(counts[path] for path in paths)
    work.findings = {}
    if alarms := [f"{each['deadLetters']} from {each['name']}" for each in entries if each.get("deadLetters")]:
        where = ", ".join(sorted({each.path for each in dead if counts.get(each.path)})[:3]) or dead[0].path
        cure = f"Consume them from {where} with the subscription {dead[0].subscription}"
        work.findings["DeadLetters"] = Finding(True, "DeadLetters", f"Dead letters: {', '.join(alarms)}. {cure}")
    elif dead:
        work.findings["DeadLetters"] = Finding(False, "NoDeadLetters")
    for name in earlier.keys() - names:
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


async def _subscribe(work: Work, path: str, starts: dict[str, Position], is_new: bool) -> None:
    api = work.site.api
    existing = await api.subscriptions(path) if starts and not is_new else set()
    for name in (name for name in starts if name not in existing):
        work.changes.append(f"the subscription {name} of {path}")
        await api.create(path, subscription_of(name), message_id(starts[name]))


async def _keep_letters(work: Work, letters: LetterTopic) -> None:
    """One that has a PulsarTopic of its own takes its shape and policies from there."""
    api, path, owner = work.site.api, letters.path, work.site.owner(letters.path)
    if is_new := await api.partitions(path) is None:
        if owner:
            raise Waiting("WaitingForTopic", f"Waiting for {ResourceKey.of(owner)}")
        await api.create_topic(path, 0)
    await _subscribe(work, path, {letters.subscription: EARLIEST}, is_new)
    # The namespace's TTL would drop them unread.
    for field, body in () if owner else ((KEPT_IDLE, NEVER_DELETED), (TTL, 0)):
        if is_new or not is_met(body, await api.policy(path, field)):
            work.changes.append(f"{field} of {path}")
            await api.set_policy(path, field, body)


async def reconcile(work: Work) -> None:
    _raise_alarm(work)
    api, spec = work.site.api, work.spec(TopicSpec)
    if any(letters.path == work.path for letters in letter_topics(work.resource)):
        raise Refusal("spec.subscriptions: a retry or dead-letter topic cannot be the topic itself: name another")
    if not work.site.link.is_ready:
        raise Waiting("WaitingForCluster", "The cluster is not Ready")
    if is_new := (partitions := await api.partitions(work.path)) is None:
        await _create(work, spec.partitions or 0)
    partitions = spec.partitions or 0 if partitions is None else partitions
    if spec.partitions not in (None, partitions):
        partitions = await _grow(work, partitions, spec.partitions or 0)
    await keep_policies(work, topic_policies(spec), is_new, {"quorum": unsafe_quorum(work, spec)})
    starts = {each.name: EARLIEST if each.start_at == "Earliest" else LATEST for each in spec.subscriptions}
    await _subscribe(work, work.path, starts, is_new)
    work.status |= {"name": TOPIC_SCHEME + work.path, "partitions": partitions}
    await asyncio.gather(*(_keep_letters(work, each) for each in letter_topics(work.resource, partitions)))
    for subscription, entry in zip(spec.subscriptions, work.status["subscriptions"], strict=True):
        if not (replay := subscription.replay):
            entry.pop("replayed", None)
        elif entry.get("replayed") != replay.id and await replay_once(work, subscription.name, replay, partitions):
            entry["replayed"] = replay.id


async def delete(work: Work) -> None:
    others = (letters.path for topic in work.site.topics_with_letters() for letters in letter_topics(topic))
    for path in {each.path for each in letter_topics(work.resource)}.difference(others):
        if not work.site.claimants(path):
            await work.site.api.delete_topic(path)
    await work.site.api.delete_topic(work.path)
