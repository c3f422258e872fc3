"""Takes a running bookie out: read-only, its ledgers copied away, a scan that finds it in none, and then its disks."""

from collections.abc import Iterator
from datetime import timedelta

from pulsar_operator.api.actions import Action, Announce, SetReadOnly, annotate
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import LEAVING_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Discard, Record
from pulsar_operator.plan import discards
from pulsar_operator.plan.bookie_count import wanted_bookies
from pulsar_operator.plan.bookie_room import Room
from pulsar_operator.plan.members import Change, Departure
from pulsar_operator.plan.storage_health import serving_bookies, shortfalls
from pulsar_operator.plan.windows import OVERLOAD, wait_for_chores

# Brokers learn of a read-only bookie through a watch, and could put a ledger on it until then.
NEWS_TRAVELS = timedelta(seconds=5)


def is_leaving(departure: Departure) -> bool:
    return bool(departure.pod.marked_at(LEAVING_ANNOTATION))


def recall(seen: Observation, record: Record, leaver: str | None) -> Iterator[Action]:
    """A revert calls a departure off. A bookie that restarts is writable by itself."""
    leavers = (leaver, record.discard and record.discard.member)
    for bookie in serving_bookies(seen, record):
        pod = seen.pod(bookie.pod)
        if pod and pod.ip and pod.annotation(LEAVING_ANNOTATION) and bookie.id not in leavers:
            yield SetReadOnly(pod.ip, False)
            yield annotate(pod, {LEAVING_ANNOTATION: None})
            yield Announce("BookieRecalled", f"{bookie.id} takes writes again")


class _Emptying:
    def __init__(self, seen: Observation, spec: ClusterSpec, others: Change, metadata: Metadata) -> None:
        self.seen, self.spec, self.metadata, record = seen, spec, metadata, others.record
        self.record = record
        # The copying goes on whatever else happens, but it neither begins nor ends beside it.
        self.hindrance = next(
            iter(shortfalls(seen, record)), "other members are being changed" if others.is_busy else None
        )
        self.wanted = wanted_bookies(spec, record)
        self.room = Room(seen, spec, record)
        self.spares = max(len(seen.pods(Component.BOOKIE)) - self.wanted, 0)

    def surplus(self, keep: int) -> Departure | None:
        """A StatefulSet can only lose its highest ordinal."""
        last = max(self.record.bookies, key=lambda bookie: bookie.ordinal, default=None)
        pod = self.seen.pod(last.pod) if last and last.ordinal >= keep else None
        return Departure(pod, last.id, f"{self.wanted} bookies are wanted") if last and pod else None

    def turn_read_only(self, departure: Departure) -> list[Action]:
        pod = departure.pod
        return [annotate(pod, {LEAVING_ANNOTATION: self.seen.now.isoformat()}), SetReadOnly(pod.ip or "", True)]

    def begin(self, departure: Departure, is_replacement: bool) -> Change:
        seen, room, serving = self.seen, self.room, serving_bookies(self.seen, self.record)
        change = Change(self.record, progress=f"emptying {departure.id}, as {departure.why}", needs_survey=True)
        hindrance = self.hindrance
        if is_replacement and sum(bookie.ordinal < self.wanted for bookie in serving) < self.wanted:
            hindrance = hindrance or "not all bookies have started"
        elif not seen.survey or not all(bookie.id in seen.disks for bookie in self.record.bookies):
            hindrance = hindrance or "the ledgers and disks have not been read yet"
        elif refusal := room.too_few_left() or (room.too_small() if is_replacement else None):
            return Change(self.record, refusals=[refusal], needs_survey=True)
        else:
            shortage = room.shortage(departure, seen.survey)
            hindrance = hindrance or shortage or room.lack_of_writers(departure)
            change.spares = room.spares_for(departure, bool(shortage)) if is_replacement else 0
            if shortage and change.spares <= max(len(serving) - self.wanted, 0):
                cure = f"{departure.id} stays, as {shortage}. Raise spec.bookies.replicas or ledgers.size"
                change.refusals.append(Refusal(cure, "DataWouldNotFit"))
        if hindrance:
            change.progress = f"{change.progress}; waiting because {hindrance}"
        else:
            change.actions += self.turn_read_only(departure)
            change.actions.append(Announce("EmptyingBookie", f"Emptying {departure.id}, as {departure.why}"))
            change.emptying, change.is_busy = departure.id, True
        return change

    def go_on(self, departure: Departure) -> Change | None:
        """None once it holds nothing, can get nothing, and may stop."""
        survey, since = self.seen.survey, departure.pod.marked_at(LEAVING_ANNOTATION)
        change = Change(self.record, progress=f"emptying {departure.id}, as {departure.why}", needs_survey=True)
        if hindrance := self.room.lack_of_writers(departure):
            change.progress = f"{change.progress}; waiting because {hindrance}"
            return change
        change.emptying = departure.id
        if not since or departure.id not in self.metadata.read_only:
            change.actions += self.turn_read_only(departure) if departure.pod.ready else []
        elif survey and survey.began > since + NEWS_TRAVELS:
            if (ledgers := survey.of(departure.id).ledgers).count:
                change.progress = f"{change.progress}; {ledgers.count} ledgers are left: {ledgers}"
            elif self.hindrance:
                change.progress = f"{departure.id} is empty; waiting because {self.hindrance}"
            else:
                return None
        return change

    def plan(self, pending: list[Departure]) -> Change:
        wait = wait_for_chores(self.seen, self.spec)
        pending = [each for each in pending if ordinal_of(each.pod.name) < self.wanted]
        due = [each for each in pending if is_leaving(each) or not (wait and each.is_chore)]
        # Bookies that are to go anyway serve as spares first.
        surplus = self.surplus(self.wanted + (self.room.most_spares if pending else 0))
        if self.seen.guard.holds_work and not (due := [each for each in due if not each.is_chore]):
            # One that was being emptied takes writes again meanwhile.
            return Change(self.record, deferred=f"a bookie is to go; {OVERLOAD}" if pending or surplus else None)
        departure = max([*due, *filter(None, [surplus])], key=is_leaving, default=None)
        if not departure:
            return Change(self.record, deferred=f"{len(pending)} bookies need new disks; {wait}" if pending else None)
        if not is_leaving(departure):
            change = self.begin(departure, departure is not surplus)
        else:
            change = self.go_on(departure) or discards.begin(self.seen, self.record, departure, emptied=True)
        change.needs_survey = True
        change.spares = max(change.spares, self.spares if departure is not surplus else 0)
        return change


def empty_bookies(
    seen: Observation, spec: ClusterSpec, others: Change, metadata: Metadata, pending: list[Departure]
) -> Change:
    """`others` is what this pass does already."""
    return _Emptying(seen, spec, others, metadata).plan(pending)


def empty_again(
    seen: Observation, spec: ClusterSpec, record: Record, metadata: Metadata, discard: Discard
) -> Change | None:
    """A discard can be interrupted for long, and its bookie may have come back or taken ledgers meanwhile."""
    if not (pod := discards.running_bookie(seen, metadata, discard)):
        return None
    departure = Departure(pod, discard.member, "its claims are being deleted")
    return _Emptying(seen, spec, Change(record), metadata).go_on(departure)
