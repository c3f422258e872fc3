"""Findings about what producers and consumers do."""

from collections.abc import Iterator

from pulsar_operator.api.guard import base_topic
from pulsar_operator.api.load import Cause
from pulsar_operator.api.stats import Subscription
from pulsar_operator.doctor.backlogs import backlogs
from pulsar_operator.doctor.examination import Examination
from pulsar_operator.doctor.finding import Finding, found, mib
from pulsar_operator.guard.explanation import CHUNKING, MORE_BOOKIES
from pulsar_operator.health.flows import LARGE_MESSAGE, flows_of, heavy_topics, queueing
from pulsar_operator.plan.autoscale import ADVICE
from pulsar_operator.scaling.diagnosis import is_blocked, is_clients, is_redelivering

LOOKED_AT = 8
LAGGING_SECONDS = 30
LEAST_REDELIVERY = 1


def overload(exam: Examination) -> list[Finding]:
    flows, guard = exam.flows, exam.seen.status.guard
    capped = guard.topics if guard and guard.topics else []
    queues = [
        f"{name} {sign}"
        for name, topics in sorted(exam.brokers.items())
        if (sign := queueing(flows_of(topics).values()))
    ]
    # The status can be left over from an operator that has since gone down.
    heavy = sorted(heavy_topics(flows), key=lambda name: -flows[name].weight)
    if not heavy or not (queues or capped):
        return []
    evidence = (
        [f"the guard caps {guard.topic_count} topics at {mib(guard.bytes_per_second or 0)}/s"]
        if guard and capped
        else []
    )
    evidence += queues[:1]
    evidence += [f"{name}: {mib(flows[name].rate)}/s in messages of {mib(flows[name].message_size)}" for name in heavy]
    is_large = any(flows[name].message_size >= LARGE_MESSAGE for name in heavy)
    cure = ", or ".join([*[CHUNKING] * is_large, MORE_BOOKIES, "cap them in spec.guard.limits"])
    return found("Overload", "Producers send more than the storage can take", evidence, cure)


def large_topics(exam: Examination) -> list[str]:
    sizes = {name: flow.message_size for name, flow in exam.flows.items() if flow.message_size >= LARGE_MESSAGE}
    return sorted(sizes, key=lambda name: -sizes[name])


def large_messages(exam: Examination) -> list[Finding]:
    flows = exam.flows
    whole = (
        name for name in large_topics(exam) if any(not look.msg_chunk_published for look in exam.looks.get(name, []))
    )
    evidence = (f"{name}: {mib(flows[name].message_size)} on average" for name in whole)
    return found("LargeMessages", "Large messages are sent without chunking", evidence, CHUNKING)


def _subscriptions(exam: Examination) -> Iterator[tuple[str, Subscription]]:
    for name, topic in sorted(exam.topics.items()):
        yield from ((f"{key} on {name}", each) for key, each in topic.subscriptions.items() if is_clients(name, key))


def _is_churning(subscription: Subscription) -> bool:
    return subscription.msg_rate_redeliver >= LEAST_REDELIVERY and is_redelivering(subscription)


def redelivery(exam: Examination) -> list[Finding]:
    evidence = (
        f"{name}: {each.msg_rate_redeliver:.0f} redelivered and {each.msg_rate_out:.0f} delivered a second"
        for name, each in _subscriptions(exam)
        if _is_churning(each)
    )
    cure = "raise ackTimeout above the processing time, or drop it; send what keeps failing to a dead-letter topic"
    return found("Redelivery", "Messages keep coming back, so consumers see duplicates", evidence, cure)


def blocked_consumers(exam: Examination) -> list[Finding]:
    blocked = ((name, each) for name, each in _subscriptions(exam) if is_blocked(each) and not _is_churning(each))
    evidence = (f"{name}: {each.unacked_messages} unacknowledged" for name, each in blocked)
    cure = "acknowledge or nack every message; they get nothing more until half are"
    return found("BlockedConsumers", "Consumers are blocked on unacknowledged messages", evidence, cure)


def dead_letters(exam: Examination) -> list[Finding]:
    evidence = []
    for name, topic in sorted(exam.topics.items()):
        waiting = max((each.msg_backlog for each in topic.subscriptions.values()), default=topic.msg_in_count)
        if base_topic(name).upper().endswith("-DLQ") and (waiting or topic.msg_rate_in):
            evidence.append(f"{name}: {waiting} not consumed, {topic.msg_rate_in:.1f} more a second")
    cure = "find out why consumers fail on them. A dead-letter topic without a subscription keeps nothing"
    return found("DeadLetters", "Dead-letter topics grow", evidence, cure)


def lagging(exam: Examination) -> Iterator[Finding]:
    """A subscription that nothing is published to may be behind on purpose, and so may delayed messages."""
    told = {name for name, each in _subscriptions(exam) if is_blocked(each) or _is_churning(each)}
    lags = [lag for lag in backlogs(exam) if (lag.seconds or 0) >= LAGGING_SECONDS and lag.cause is not Cause.DELAYED]
    named = [(f"{lag.subscription} on {lag.topic}", lag) for lag in lags]
    for cause in dict.fromkeys(lag.cause for lag in lags):
        evidence = (
            f"{name}: {lag.messages:.0f} messages, or {lag.seconds:.0f} s"
            for name, lag in named
            if lag.cause is cause and name not in told
        )
        yield from found(f"Backlog{cause}", "Subscriptions fall behind", evidence, ADVICE[cause])
