"""Why one subscription lags."""

from datetime import datetime

from pulsar_operator.api.guard import is_system_topic
from pulsar_operator.api.load import Cause, Lag, Probe, Traffic
from pulsar_operator.api.stats import Subscription, SubscriptionDetails, Topic

LEAST_MESSAGES = 50
# Time enough to start a broker and hand it bundles before the limit is reached.
LOOKAHEAD_SECONDS = 120
REFRESHES_KEPT = 6
_SHARED = ("Shared", "Key_Shared")


def _batch_size(topic: Topic, subscription: Subscription) -> float:
    if sizes := [consumer.avg_messages_per_entry for consumer in subscription.consumers]:
        return max(*sizes, 1)
    if not topic.msg_throughput_in:
        return 1
    # Pulsar gives bytes only for the subscription that is furthest behind.
    entries = max(each.msg_backlog for each in topic.subscriptions.values())
    return max(topic.backlog_size / entries * topic.msg_rate_in / topic.msg_throughput_in, 1)


def _holds_up(subscription: Subscription, consumers_stopped: int) -> bool:
    """Only a Shared subscription dispatches around a consumer. A standby of a Failover one is never stopped."""
    return consumers_stopped > (len(subscription.consumers) / 2 if subscription.type == "Shared" else 0)


def _is_delivered(topic: Topic, subscription: Subscription, messages: float) -> bool:
    """Most of the backlog is with the consumers already."""
    if subscription.type in _SHARED:
        return subscription.unacked_messages > messages / 2
    # This count includes what was acknowledged out of order.
    is_exact = not subscription.total_non_contiguous_deleted_messages_range
    keeps_up = subscription.msg_rate_out >= 0.9 * topic.msg_rate_in
    dispatched = subscription.number_of_entries_since_first_not_acked_message
    return dispatched > subscription.msg_backlog / 2 and (is_exact or keeps_up)


def is_redelivering(subscription: Subscription) -> bool:
    return subscription.msg_rate_redeliver > subscription.msg_rate_out / 4


def is_blocked(subscription: Subscription) -> bool:
    blocked = sum(consumer.blocked_consumer_on_unacked_msgs for consumer in subscription.consumers)
    return subscription.blocked_subscription_on_unacked_msgs or _holds_up(subscription, blocked)


def is_clients(topic: str, subscription: str) -> bool:
    """Compaction and the brokers' own readers are no clients."""
    return not subscription.startswith("__") and not is_system_topic(topic)


def _consumers_cause(subscription: Subscription, starved: tuple[bool, ...], times_delivered: int) -> Cause | None:
    if not subscription.consumers:
        return Cause.NO_CONSUMER
    # A consumer whose messages keep failing soon gets blocked too.
    if is_redelivering(subscription):
        return Cause.REDELIVERY
    if is_blocked(subscription):
        return Cause.UNACKNOWLEDGED
    # These are point samples: just after a burst, a quick consumer has no permits and has acknowledged nothing.
    if sum(starved) > max(len(starved) / 3, 1):
        return Cause.SLOW_CONSUMER
    return Cause.UNACKNOWLEDGED if times_delivered > 1 else None


def probe_result(details: SubscriptionDetails, earlier: Probe | None, now: datetime) -> Probe:
    cause = None
    if details.msg_delayed > details.msg_backlog / 2:
        cause = Cause.DELAYED
    elif details.times_throttled not in (0, earlier and earlier.times_throttled):
        cause = Cause.RATE_LIMIT
    at_broker_limit = details.times_at_broker_limit not in (0, earlier and earlier.times_at_broker_limit)
    return Probe(now, details.times_throttled, cause, details.times_at_broker_limit, at_broker_limit)


def diagnose(
    names: tuple[str, str], topic: Topic, limit: float, earlier: Lag | None, probe: Probe | None, is_fresh: bool
) -> Lag | None:
    """None for the few messages that are always on their way. `is_fresh` is false if `earlier` saw the same refresh."""
    subscription = topic.subscriptions[names[1]]
    messages = subscription.msg_backlog * _batch_size(topic, subscription)
    rate_in, rate_out = topic.msg_rate_in, subscription.msg_rate_out
    seconds = messages / (rate_in or rate_out) if rate_in or rate_out else None
    if messages < LEAST_MESSAGES or (seconds is not None and seconds < min(1, limit / 2)):
        return None

    starved, delivered = (earlier.starved, earlier.times_delivered) if earlier else ((), 0)
    if is_fresh or not earlier:
        full = sum(consumer.available_permits <= 0 for consumer in subscription.consumers)
        starved = (*starved, _holds_up(subscription, full))[-REFRESHES_KEPT:]
        delivered = delivered + 1 if _is_delivered(topic, subscription, messages) else 0
    growth = 1 - rate_out / rate_in if rate_in else 0
    grows = not earlier or (messages > earlier.messages if is_fresh else earlier.pressing)
    pressing = seconds is None or seconds >= limit or (grows and seconds + growth * LOOKAHEAD_SECONDS >= limit)

    symptom = _consumers_cause(subscription, starved, delivered)
    cause = symptom or (probe and probe.cause)
    if not cause:
        has_room = starved[-2:] == (False, False) or (len(starved) == REFRESHES_KEPT and sum(starved) == 1)
        is_sure = probe and has_room and not delivered and seconds is not None and seconds >= limit / 10
        cause = Cause.BROKERS if is_sure else Cause.UNKNOWN
    arrival = Traffic(messages_out=rate_in, bytes_out=topic.msg_throughput_in)
    unexplained = (earlier.unexplained if earlier else 0) + is_fresh if pressing and cause is Cause.UNKNOWN else 0
    return Lag(*names, cause, messages, seconds, pressing, arrival, starved, probe, not symptom, unexplained, delivered)
