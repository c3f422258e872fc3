"""Findings about processes that are down, or have died."""

import re
from collections.abc import Iterator

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod, last_exit
from pulsar_operator.doctor.examination import Examination
from pulsar_operator.doctor.finding import Finding, found
from pulsar_operator.plan.blockers import blockers

_RAISE = "raise spec.{tier}.resources.limits.memory"
_KINDS = {
    "direct memory": (
        r"OutOfDirectMemoryError|[Dd]irect buffer memory|Unable to allocate memory",
        f"remove memory keys from spec.{{tier}}.config, send smaller messages, or {_RAISE}",
    ),
    "heap": (r"OutOfMemoryError: (Java heap space|GC overhead)", f"{_RAISE}; the heap grows with it"),
    "native memory": (r"OutOfMemoryError: .*", f"look for a limit on threads, or {_RAISE}"),
}


def crashed(seen: Observation) -> list[Pod]:
    return [pod for component in Component for pod in seen.pods(component) if pod.has_crashed_lately(seen.now)]


def _lack_of_memory(ended: Object, log: str) -> tuple[str, str, str] | None:
    """Its kind, its cure and the sign of it."""
    if ended.get("reason") == "OOMKilled":
        cure = f"remove what else uses memory in the container, such as a Java agent, or {_RAISE}"
        return "container memory", cure, "killed by the kernel"
    for kind, (pattern, cure) in _KINDS.items():
        if words := re.search(pattern, log):
            return kind, cure, words[0][:100]
    return None


def out_of_memory(exam: Examination) -> Iterator[Finding]:
    for component in Component:
        deaths: dict[tuple[str, str], list[str]] = {}
        for pod in (pod for pod in exam.seen.pods(component) if pod.has_crashed_lately(exam.seen.now)):
            ended = last_exit(pod.main_container)
            if lack := _lack_of_memory(ended, exam.last_words.get(pod.name, "")):
                kind, cure, sign = lack
                deaths.setdefault((kind, cure), []).append(f"{pod.name} at {ended.get('finishedAt')}: {sign}")
        for (kind, cure), evidence in deaths.items():
            yield from found(
                "OutOfMemory", f"A {component} ran out of {kind}", evidence, cure.format(tier=component.field)
            )


def no_quorum(exam: Examination) -> list[Finding]:
    seen = exam.seen
    pods = seen.pods(Component.ZOOKEEPER)
    # A server that is Ready but silent may only be out of this command's reach.
    if any(server.is_leader for server in seen.zookeeper.values()) or 2 * sum(pod.ready for pod in pods) > len(pods):
        return []
    evidence = [f"{pod.name} is not part of a quorum" for pod in pods if pod.name not in seen.zookeeper]
    cure = "bring back a majority of the servers; kubectl describe and kubectl logs say what stops them"
    return found("NoZooKeeperQuorum", "ZooKeeper has no quorum", evidence or ["no server runs"], cure)


def blocked_pods(exam: Examination) -> Iterator[Finding]:
    for blocker in blockers(exam.seen):
        cure = "see the evidence" if blocker.needs_person else "wait; if it lasts, see the evidence"
        yield Finding(blocker.reason, "A pod cannot start", [blocker.message], cure)


def stalled(exam: Examination) -> list[Finding]:
    condition, told = exam.seen.status.condition("Stalled"), {each.reason for each in blockers(exam.seen)}
    if not condition or condition.status != "True" or condition.reason in told:
        return []
    return [Finding(condition.reason, "The operator needs a person", [condition.message], "see the evidence")]


def no_broker(exam: Examination) -> list[Finding]:
    pods = exam.seen.pods(Component.BROKER)
    evidence = [] if any(pod.ready for pod in pods) else [f"0 of {len(pods)} are Ready"]
    return found("NoBroker", "No broker serves", evidence, "mend what is listed above, or raise spec.brokers.replicas")
