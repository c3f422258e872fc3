"""Findings about processes that are down, or have died."""

import re
from collections.abc import Iterator

from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod, last_exit
from pulsar_operator.doctor.examination import Examination
from pulsar_operator.doctor.finding import Finding, found
from pulsar_operator.plan.blockers import blockers

_RAISE = "raise spec.{}.resources.limits.memory"
_KINDS = {
    "direct memory": (
        r"OutOfDirectMemoryError|[Dd]irect buffer memory|Unable to allocate memory",
        f"remove memory keys from spec.{{0}}.config, send smaller messages, or {_RAISE.format('{0}')}",
    ),
    "heap": (r"OutOfMemoryError: (Java heap space|GC overhead)", f"{_RAISE}; the heap grows with it"),
    "native memory": (r"OutOfMemoryError: .*", f"look for a limit on threads, or {_RAISE}"),
}


def crashed(seen: Observation) -> list[Pod]:
    return [pod for component in Component for pod in seen.pods(component) if pod.has_crashed_lately(seen.now)]


def out_of_memory(exam: Examination) -> Iterator[Finding]:
    for component in Component:
        deaths: dict[tuple[str, str], list[str]] = {}
        for pod in (pod for pod in exam.seen.pods(component) if pod.has_crashed_lately(exam.seen.now)):
            ended, log = last_exit(pod.main_container), exam.last_words.get(pod.name, "")
            when = f"{pod.name} at {ended.get('finishedAt')}"
            if ended.get("reason") == "OOMKilled":
                cure = f"remove what else uses memory in the container, such as a Java agent, or {_RAISE}"
                deaths.setdefault(("container memory", cure), []).append(f"{when}: killed by the kernel")
            elif kind := next((kind for kind, (pattern, _) in _KINDS.items() if re.search(pattern, log)), None):
                words = re.search(_KINDS[kind][0], log)
                deaths.setdefault((kind, _KINDS[kind][1]), []).append(f"{when}: {words and words[0][:100]}")
        for (kind, cure), evidence in deaths.items():
            yield from found("OutOfMemory", f"A {component} ran out of {kind}", evidence, cure.format(component.field))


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
    seen, condition = exam.seen, exam.seen.status.condition("Stalled")
    is_news = (
        condition and condition.status == "True" and all(each.reason != condition.reason for each in blockers(seen))
    )
    if not condition or not is_news:
        return []
    return [Finding(condition.reason, "The operator needs a person", [condition.message], "see the evidence")]


def no_broker(exam: Examination) -> list[Finding]:
    pods = exam.seen.pods(Component.BROKER)
    evidence = [] if any(pod.ready for pod in pods) else [f"0 of {len(pods)} are Ready"]
    return found("NoBroker", "No broker serves", evidence, "mend what is listed above, or raise spec.brokers.replicas")
