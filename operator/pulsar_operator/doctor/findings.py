"""All checks, worst first. Among equals, a cause stands before its effects."""

from collections.abc import Callable, Iterable

from pulsar_operator.doctor import clients, pods, storage
from pulsar_operator.doctor.backlogs import unexplained_topics
from pulsar_operator.doctor.examination import Examination
from pulsar_operator.doctor.finding import Finding, found


def _unread(exam: Examination) -> list[Finding]:
    cure = "look at those pods, and check that you may read Secrets and logs, exec and port-forward here"
    return found("NotChecked", "Some checks could not be made", sorted(exam.unread), cure)


_CHECKS: tuple[Callable[[Examination], Iterable[Finding]], ...] = (
    pods.stalled,
    pods.out_of_memory,
    pods.blocked_pods,
    pods.no_quorum,
    pods.no_broker,
    storage.hung_disks,
    storage.missing_copies,
    storage.filling_disks,
    clients.overload,
    storage.zookeeper_pressure,
    storage.slow_journals,
    storage.strained_bookies,
    clients.redelivery,
    clients.blocked_consumers,
    clients.dead_letters,
    clients.lagging,
    storage.tiny_ledgers,
    clients.large_messages,
    storage.shared_devices,
    _unread,
)


def findings(exam: Examination) -> list[Finding]:
    return [finding for check in _CHECKS for finding in check(exam)]


def topics_to_look_at(exam: Examination) -> dict[str, bool]:
    """Each with whether it takes several looks."""
    once = [*clients.large_topics(exam)[: clients.LOOKED_AT], *storage.largest_topics(exam)]
    return dict.fromkeys(once, False) | dict.fromkeys(unexplained_topics(exam), True)
