"""A spec's policies, as Pulsar's admin API takes them. Each is known by its field."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulsar_operator.api.fields import amount
from pulsar_operator.api.guard import Rate
from pulsar_operator.api.messaging import NamespaceSpec, TopicSpec
from pulsar_operator.api.policies import UNLIMITED, BacklogQuota, PerSecond, Policies

PUBLISH_RATE, TTL, REPLICATION, KEPT_IDLE = "publishRate", "messageTTL", "replicationClusters", "keptWhileIdle"
QUOTA_TYPES = {"backlogQuota.size": "destination_storage", "backlogQuota.time": "message_age"}
_AT_QUOTA = {"Hold": "producer_request_hold", "Reject": "producer_exception", "Evict": "consumer_backlog_eviction"}
NEVER_DELETED = {
    "inactiveTopicDeleteMode": "delete_when_no_subscriptions",
    "maxInactiveDurationSeconds": 60,
    "deleteWhileInactive": False,
}


@dataclass(frozen=True)
class Endpoint:
    of_namespace: str
    of_topic: str


ENDPOINTS = {
    **{name: Endpoint(name, name) for name in ("retention", TTL, PUBLISH_RATE, "maxMessageSize", "autoTopicCreation")},
    **{name: Endpoint(name, name) for name in ("dispatchRate", "subscriptionDispatchRate")},
    **dict.fromkeys(QUOTA_TYPES, Endpoint("backlogQuota", "backlogQuota")),
    "deduplication": Endpoint("deduplication", "deduplicationEnabled"),
    "quorum": Endpoint("persistence", "persistence"),
    "maxUnackedMessagesPerConsumer": Endpoint("maxUnackedMessagesPerConsumer", "maxUnackedMessagesOnConsumer"),
    "maxUnackedMessagesPerSubscription": Endpoint(
        "maxUnackedMessagesPerSubscription", "maxUnackedMessagesOnSubscription"
    ),
    REPLICATION: Endpoint("replication", "replication"),
    KEPT_IDLE: Endpoint("inactiveTopicPolicies", "inactiveTopicPolicies"),
}

Bodies = dict[str, object]


def _quotas(quota: BacklogQuota) -> Iterator[tuple[str, object]]:
    # Pulsar takes an omitted limit for 0.
    neither = {"limitSize": UNLIMITED, "limitTime": UNLIMITED, "policy": _AT_QUOTA[quota.policy]}
    for field, key, limit in zip(QUOTA_TYPES, ("limitSize", "limitTime"), (quota.size, quota.time), strict=True):
        if limit:
            yield field, neither | {key: limit}


# A namespace's TTL or quota would drop them unread.
LETTER_POLICIES: Bodies = {KEPT_IDLE: NEVER_DELETED, TTL: 0, **dict(_quotas(BacklogQuota(size=-1, time=-1)))}


def _dispatch_rate(rate: PerSecond | None) -> object:
    keys = ("dispatchThrottlingRateInMsg", "dispatchThrottlingRateInByte")
    return rate and dict(zip(keys, rate.limits, strict=True)) | {
        "ratePeriodInSecond": 1,
        "relativeToPublishRate": False,
    }


def _shared(spec: Policies) -> Bodies:
    kept, quorum, rate = spec.retention, spec.quorum, spec.publish_rate
    return {
        "quorum": quorum
        and {
            "bookkeeperEnsemble": quorum.ensemble,
            "bookkeeperWriteQuorum": quorum.write,
            "bookkeeperAckQuorum": quorum.ack,
            # The brokers' default. Left out, every acknowledgement would be written at once.
            "managedLedgerMaxMarkDeleteRate": 1.0,
        },
        "retention": kept and {"retentionTimeInMinutes": kept.minutes, "retentionSizeInMB": kept.mebibytes},
        **dict(_quotas(spec.backlog_quota) if spec.backlog_quota else ()),
        TTL: 0 if spec.message_ttl == UNLIMITED else spec.message_ttl,
        "deduplication": spec.deduplication,
        PUBLISH_RATE: rate and Rate(messages=rate.limits[0], size=rate.limits[1]).dump(),
        "dispatchRate": _dispatch_rate(spec.dispatch_rate),
        "subscriptionDispatchRate": _dispatch_rate(spec.subscription_dispatch_rate),
        "maxUnackedMessagesPerConsumer": spec.max_unacked_messages_per_consumer,
        "maxUnackedMessagesPerSubscription": spec.max_unacked_messages_per_subscription,
    }


def _given(bodies: Bodies) -> Bodies:
    return {field: body for field, body in bodies.items() if body is not None}


def namespace_policies(spec: NamespaceSpec) -> Bodies:
    """But for replication, which depends on the peers."""
    creation: object = None
    if auto := spec.auto_topic_creation:
        kind = {"topicType": "partitioned", "defaultNumPartitions": auto.partitions}
        shape = kind if auto.partitions else {"topicType": "non-partitioned"}
        creation = {"allowAutoTopicCreation": auto.enabled, **(shape if auto.enabled else {})}
    return _given(_shared(spec) | {"autoTopicCreation": creation})


def topic_policies(spec: TopicSpec) -> Bodies:
    largest = spec.max_message_size and int(amount(spec.max_message_size))
    return _given({KEPT_IDLE: NEVER_DELETED, **_shared(spec), "maxMessageSize": largest})


def is_met(wanted: object, found: object) -> bool:
    """Pulsar adds keys of its own, and has its own order for a set."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return wanted.items() <= found.items()
    if isinstance(wanted, list) and isinstance(found, list):
        return set(wanted) == set(found)
    return wanted == found
