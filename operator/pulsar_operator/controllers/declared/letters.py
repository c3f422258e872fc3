"""Keeps a PulsarTopic's retry and dead-letter topics, and raises the alarm."""

from pulsar_operator.api.declared import ResourceKey
from pulsar_operator.api.errors import Waiting
from pulsar_operator.api.names import GROUP
from pulsar_operator.api.replay import EARLIEST
from pulsar_operator.controllers.declared.work import Work
from pulsar_operator.plan.conditions import Finding
from pulsar_operator.plan.letters import LetterTopic, letter_topics
from pulsar_operator.render.policies import LETTER_POLICIES, is_met

# A property of one that the operator made, for as long as no other resource has had a use for it.
SOLE_USER = f"{GROUP}/letters-of"


def raise_alarm(work: Work) -> None:
    """It needs no call, so it comes before whatever can fail. A count that is not known stays as it was."""
    counts, earlier = work.site.dead_letters, {each["name"]: each for each in work.status.get("subscriptions", [])}
    names = [each["name"] for each in work.resource["spec"].get("subscriptions", [])]
    dead = [each for each in letter_topics(work.resource) if each.is_dead]
    work.status["subscriptions"] = entries = [earlier.get(name, {}) | {"name": name} for name in names]
    for entry in entries:
        if not (paths := [each.path for each in dead if each.source == entry["name"]]):
            entry.pop("deadLetters", None)
        elif all(path in counts for path in paths) or any(map(counts.get, paths)):
            entry["deadLetters"] = sum(counts.get(path, 0) for path in paths)
    work.findings = {}
    if alarms := [f"{each['deadLetters']} from {each['name']}" for each in entries if each.get("deadLetters")]:
        where = ", ".join(sorted({each.path for each in dead if counts.get(each.path)})[:3]) or dead[0].path
        cure = f"Consume them from {where} with the subscription {dead[0].subscription}"
        work.findings["DeadLetters"] = Finding(True, "DeadLetters", f"Dead letters: {', '.join(alarms)}. {cure}")
    elif dead:
        work.findings["DeadLetters"] = Finding(False, "NoDeadLetters")


async def keep_letters(work: Work, letters: LetterTopic) -> None:
    """One that has a PulsarTopic of its own takes its shape from there, and each policy that is named there."""
    api, path, owner = work.site.api, letters.path, work.site.owner(letters.path)
    if await api.partitions(path) is None:
        if owner:
            work.due_in = 1
            raise Waiting("WaitingForTopic", f"Waiting for {ResourceKey.of(owner)}")
        await api.create(path, body={SOLE_USER: work.path})
    subscriptions, properties = await api.stored(path)
    if SOLE_USER in properties and (owner or properties[SOLE_USER] != work.path):
        await api.delete(path, f"/properties?key={SOLE_USER}")
    if letters.subscription not in subscriptions:
        work.changes.append(f"the subscription {letters.subscription} of {path}")
        await api.subscribe(path, letters.subscription, EARLIEST)
    for field, body in LETTER_POLICIES.items():
        is_theirs = owner and field.partition(".")[0] in owner["spec"]
        if not is_theirs and not is_met(body, await api.policy(path, field)):
            work.changes.append(f"{field} of {path}")
            await api.set_policy(path, field, body)


async def delete_letters(work: Work) -> None:
    api = work.site.api
    for path in {each.path for each in letter_topics(work.resource) if not work.site.claimants(each.path)}:
        if await api.partitions(path) is not None and (await api.stored(path))[1].get(SOLE_USER) == work.path:
            await api.delete_topic(path)
