"""The autoscaler's diagnosis of each backlog, from a few quick looks instead of a history."""

from msgspec.structs import replace

from pulsar_operator.api.load import Cause, Lag, Probe
from pulsar_operator.api.stats import Topic
from pulsar_operator.doctor.examination import Examination
from pulsar_operator.scaling.diagnosis import diagnose, is_clients, probe_result

LOOKED_AT = 20
# Any backlog of a second or more is listed.
_LIMIT_SECONDS = 2


def _lag(exam: Examination, name: str, topic: Topic, key: str) -> Lag | None:
    looks = [look.subscriptions[key] for look in exam.looks.get(name, []) if key in look.subscriptions]
    lag, first = None if looks else diagnose((name, key), topic, _LIMIT_SECONDS, None, None, True), None
    for details in looks:
        probe: Probe = probe_result(details, first, exam.seen.now)
        first = first or probe
        subscription = replace(topic.subscriptions[key], consumers=details.consumers)
        current = replace(topic, subscriptions=topic.subscriptions | {key: subscription})
        lag = diagnose((name, key), current, _LIMIT_SECONDS, lag, probe, True)
    return lag


def backlogs(exam: Examination) -> list[Lag]:
    """The largest first. Where only the brokers are left to blame, the autoscaler's longer view counts."""
    scaling = exam.seen.status.autoscale
    known = {(each.topic, each.subscription): Cause(each.cause) for each in (scaling and scaling.backlogs) or ()}
    are_bookies_slow, lags = bool(exam.slow_bookies), []
    for name, topic in exam.topics.items():
        for key in (key for key, each in topic.subscriptions.items() if each.msg_backlog and is_clients(name, key)):
            if lag := _lag(exam, name, topic, key):
                cause = Cause.BOOKIES if lag.cause is Cause.BROKERS and are_bookies_slow else lag.cause
                is_open = cause in (Cause.BROKERS, Cause.UNKNOWN)
                lags.append(lag._replace(cause=known.get((name, key), cause) if is_open else cause))
    return sorted(lags, key=lambda lag: -lag.messages)


def unexplained_topics(exam: Examination) -> list[str]:
    return list(dict.fromkeys(lag.topic for lag in backlogs(exam) if lag.may_be_brokers))[:LOOKED_AT]
