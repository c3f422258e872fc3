"""Gives each set of bookie disks an identity."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Delete, annotate
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import HTTP_PORT, IDENTITY_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import BookieIdentity, Record


def _known_identities(seen: Observation, record: Record, metadata: Metadata) -> dict[str, BookieIdentity]:
    known = {bookie.id: bookie for bookie in (*record.former_bookies, *record.bookies)}
    for bookie in filter(None, map(BookieIdentity.from_cookie, metadata.cookies)):
        if bookie.pod.startswith(seen.names.of(Component.BOOKIE)):
            known[bookie.id] = bookie
    return known


def with_known_bookies(seen: Observation, record: Record, metadata: Metadata) -> Record:
    """Which of the identities that exist is each pod's."""
    known = _known_identities(seen, record, metadata)
    # A disk that was only missing for a while brings its earlier identity back. A dead bookie's registration lingers.
    started = {pod.name for pod in seen.pods(Component.BOOKIE) if pod.running}
    serving = {bookie.id for bookie in known.values() if bookie.id in metadata.registered and bookie.pod in started}
    recorded, lost = ({bookie.id for bookie in each} for each in (record.bookies, record.former_bookies))
    by_claim = sorted(known.values(), key=lambda bookie: (bookie.id in serving, bookie.id in recorded, bookie.port))
    current = {bookie.pod: bookie for bookie in by_claim if bookie.id in serving or bookie.id not in lost}
    for pod in seen.pods(Component.BOOKIE):
        bookie, report = current.get(pod.name), pod.report
        if bookie and report and (report.reason, report.subject) == ("DiskLost", bookie.id):
            del current[pod.name]
    return record.but(
        bookies=tuple(sorted(current.values(), key=lambda bookie: bookie.ordinal)),
        former_bookies=tuple(each for each in known.values() if each.used and each != current.get(each.pod)),
        next_bookie_port=max([record.next_bookie_port, *(bookie.port + 1 for bookie in known.values())]),
    )


def with_new_bookies(seen: Observation, record: Record, least: int) -> Record:
    """An identity that never started keeps no pod running. If it starts after all, its cookie brings it back."""
    current = {bookie.pod: bookie for bookie in record.bookies if bookie.used}
    count, next_port = record.but(bookies=tuple(current.values())).bookie_pods(least), record.next_bookie_port
    current |= {bookie.pod: bookie for bookie in record.bookies if bookie.ordinal < count}
    for pod in sorted(seen.pods(Component.BOOKIE), key=lambda pod: ordinal_of(pod.name)):
        is_going = pod.terminating or (record.discard and record.discard.pod == pod.name)
        # The rack must be written first, and only a scheduled pod has one.
        if pod.node and not is_going and pod.name not in current and ordinal_of(pod.name) < count:
            if next_port >= HTTP_PORT:
                raise Refusal(f"Every bookie port below {HTTP_PORT} has been used once; move to a new cluster")
            current[pod.name] = BookieIdentity(pod=pod.name, port=next_port)
            next_port += 1
    bookies = tuple(sorted(current.values(), key=lambda bookie: bookie.ordinal))
    return record.but(bookies=bookies, next_bookie_port=next_port)


def announce_lost_disks(before: Record | None, record: Record) -> Iterator[Action]:
    for bookie in record.former_bookies:
        if before and bookie.id in {earlier.id for earlier in before.bookies}:
            yield Announce("DiskLost", f"The data of {bookie.id} is gone; its pod goes on under another identity", True)


def offer_identities(seen: Observation, record: Record) -> Iterator[Action]:
    """The start script takes a new identity, and learns from a used one that its disks should not be empty."""
    offers = {bookie.pod: f"{bookie.id} {'used' if bookie.used else 'new'}" for bookie in record.bookies}
    for pod in seen.pods(Component.BOOKIE):
        offer = offers.get(pod.name)
        if offer and pod.node and pod.annotation(IDENTITY_ANNOTATION) != offer:
            yield annotate(pod, {IDENTITY_ANNOTATION: offer})


def stop_running(seen: Observation) -> Iterator[Action]:
    """The pods come back, but their start script goes no further until the metadata is that of their disks."""
    if seen.metadata:
        yield from (Delete(pod.raw) for pod in seen.pods(Component.BOOKIE) if pod.running)
