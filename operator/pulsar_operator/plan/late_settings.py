"""A broker reads the dynamic settings early in its start, and ignores changes to them until it is ready."""

from collections.abc import Iterable, Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, annotate
from pulsar_operator.api.names import GROUP
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.plan.broker_pods import live_brokers
from pulsar_operator.plan.metadata import stored_document, write_document

MISSED_ANNOTATION = f"{GROUP}/missed-settings"


def reaching_every_broker(seen: Observation, metadata: Metadata, change: Iterable[Action]) -> Iterator[Action]:
    """Brokers that are starting during `change` are marked, and the settings are written again when one is ready."""
    pods, writes, path = live_brokers(seen), list(change), znodes.DYNAMIC_SETTINGS
    marked = [pod for pod in pods if pod.annotation(MISSED_ANNOTATION)]
    listening = [pod for pod in marked if pod.ready]
    if writes:
        yield from (
            annotate(pod, {MISSED_ANNOTATION: "true"})
            for pod in pods
            if pod.node and not pod.ready and pod not in marked
        )
    yield from writes or write_document(metadata, path, stored_document(metadata, path), even_if_same=bool(listening))
    yield from (annotate(pod, {MISSED_ANNOTATION: None}) for pod in listening)
