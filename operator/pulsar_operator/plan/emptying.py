"""Takes a running bookie out: read-only, its ledgers copied away, a scan that finds it in none, and then its disks."""

from collections.abc import Iterator
from datetime import timedelta

from pulsar_operator.api.actions import Action, Announce, SetReadOnly
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import amount
from pulsar_operator.api.ledgers import Survey
from pulsar_operator.api.names import LEAVING_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import discards
from pulsar_operator.plan.bookie_count import wanted_bookies
from pulsar_operator.plan.claims import claims_of
from pulsar_operator.plan.members import Change, Departure, annotate
from pulsar_operator.plan.storage_health import serving_bookies, shortfalls, writable_bookies
from pulsar_operator.plan.windows import wait_for_window

# Compaction stops at 90%.
FULLEST = 0.85
# Brokers learn of a read-only bookie through a watch, and could put a ledger on it until then.
NEWS_TRAVELS = timedelta(seconds=5)
GIB = 1 << 30


def is_leaving(departure: Departure) -> bool:
    return bool(departure.pod.marked_at(LEAVING_ANNOTATION))


def recall(seen: Observation, record: Record, leaver: str | None) -> Iterator[Action]:
    """A revert calls a departure off. A bookie that restarts is writable by itself."""
    leavers = (leaver, record.discard and record.discard.member)
    for bookie in serving_bookies(seen, record):
        pod = seen.pod(bookie.pod)
        if pod and pod.ip and pod.annotation(LEAVING_ANNOTATION) and bookie.id not in leavers:
            yield SetReadOnly(pod.ip, False)
            yield annotate(pod, LEAVING_ANNOTATION, None)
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
        self.ensemble = max(record.quorum_for(spec).ensemble, seen.survey.largest_ensemble if seen.survey else 0)

    def surplus(self, keep: int) -> Departure | None:
        """A StatefulSet can only lose its highest ordinal."""
        last = max(self.record.bookies, key=lambda bookie: bookie.ordinal, default=None)
        pod = self.seen.pod(last.pod) if last and last.ordinal >= keep else None
        return Departure(pod, last.id, f"{self.wanted} bookies are wanted") if last and pod else None

    def too_few_left(self) -> Refusal | None:
        if self.ensemble <= self.wanted:
            return None
        survey, cure = self.seen.survey, "or lower spec.quorum"
        if self.record.quorum_for(self.spec).ensemble <= self.wanted and survey and survey.widest:
            cure = f"or wait until such ledgers, like {survey.widest.id} ({survey.widest.topic}), have been deleted"
        message = f"spec.bookies.replicas: a ledger needs {self.ensemble} bookies. Keep that many, {cure}"
        return Refusal(message, "TooFewBookies")

    def too_small(self) -> Refusal | None:
        """Only where the disks shrink: a volume can share its file system, whose use then says too much."""
        ledgers = self.spec.bookies.ledgers
        has_larger = any(
            claim.kind == "ledgers" and amount(claim.size) > amount(ledgers.size) for claim in claims_of(self.seen)
        )
        used = sum(use.used for use in self.seen.disks.values())
        if not has_larger or used <= FULLEST * float(amount(ledgers.size)) * ledgers.count * self.wanted:
            return None
        message = (
            f"spec.bookies.ledgers.size: {used / GIB:.1f}Gi are stored, which would not fit. Raise it, or replicas"
        )
        return Refusal(message, "DataWouldNotFit")

    def shortage(self, departure: Departure, survey: Survey) -> float:
        """The bytes that the others have no room for."""
        others = [self.seen.disks[each.id] for each in writable_bookies(self.seen, self.record, departure.pod.name)]
        needed = min(self.seen.disks[departure.id].used, survey.of(departure.id).most_bytes)
        return needed - sum(max(FULLEST * use.total - use.used, 0) for use in others)

    def lack_of_writers(self, departure: Departure) -> str | None:
        others = len(writable_bookies(self.seen, self.record, departure.pod.name))
        return f"{others} other bookies are writable, of {self.ensemble} needed" if others < self.ensemble else None

    def turn_read_only(self, departure: Departure) -> list[Action]:
        pod = departure.pod
        return [annotate(pod, LEAVING_ANNOTATION, self.seen.now.isoformat()), SetReadOnly(pod.ip or "", True)]

    def begin(self, departure: Departure, is_replacement: bool) -> Change:
        seen, serving = self.seen, serving_bookies(self.seen, self.record)
        change = Change(self.record, needs_survey=True)
        is_measured = all(bookie.id in seen.disks for bookie in serving)
        hindrance = self.hindrance
        if not hindrance and is_replacement and sum(bookie.ordinal < self.wanted for bookie in serving) < self.wanted:
            hindrance = "not all bookies have started"
        if hindrance or not seen.survey or not is_measured:
            hindrance = hindrance or "the ledgers and disks have not been read yet"
        elif refusal := self.too_few_left() or (self.too_small() if is_replacement else None):
            change.refusals.append(refusal)
            return change
        elif (shortage := self.shortage(departure, seen.survey)) > 0:
            hindrance = f"the other bookies lack {shortage / GIB:.1f}Gi for its data"
            change.needs_spare = is_replacement
            if not is_replacement or len(self.record.bookies) > self.wanted:
                cure = f"{departure.id} stays, as {hindrance}. Raise spec.bookies.replicas or ledgers.size"
                change.refusals.append(Refusal(cure, "DataWouldNotFit"))
        else:
            # With a spare, writes also survive the loss of another bookie meanwhile.
            change.needs_spare = is_replacement and self.wanted - 1 <= self.ensemble
            hindrance = self.lack_of_writers(departure)
        change.progress = f"emptying {departure.id}, as {departure.why}"
        if hindrance:
            change.progress += f"; waiting because {hindrance}"
        else:
            change.actions += self.turn_read_only(departure)
            change.actions.append(Announce("EmptyingBookie", f"Emptying {departure.id}, as {departure.why}"))
            change.emptying, change.is_busy = departure.id, True
        return change

    def go_on(self, departure: Departure) -> Change:
        seen, survey, since = self.seen, self.seen.survey, departure.pod.marked_at(LEAVING_ANNOTATION)
        change = Change(self.record, progress=f"emptying {departure.id}, as {departure.why}", needs_survey=True)
        if hindrance := self.lack_of_writers(departure):
            change.progress = f"{change.progress}; waiting because {hindrance}"
            return change
        change.emptying = departure.id
        if departure.id in self.metadata.writable and departure.pod.ready:
            change.actions += self.turn_read_only(departure)
        elif survey and since and survey.began > since + NEWS_TRAVELS:
            if (ledgers := survey.of(departure.id).ledgers).count:
                change.progress = f"{change.progress}; {ledgers.count} ledgers are left: {ledgers}"
            elif self.hindrance:
                change.progress = f"{departure.id} is empty; waiting because {self.hindrance}"
            else:
                return discards.begin(seen, self.record, departure, emptied=True)
        return change

    def plan(self, pending: list[Departure]) -> Change:
        wait = wait_for_window(self.spec, self.seen.now)
        pending = [each for each in pending if ordinal_of(each.pod.name) < self.wanted]
        due = [each for each in pending if is_leaving(each) or not (wait and each.is_chore)]
        # Bookies that are to go anyway serve as spares first.
        surplus = self.surplus(self.wanted + bool(pending))
        departure = max([*due, *filter(None, [surplus])], key=is_leaving, default=None)
        if not departure:
            return Change(self.record, deferred=f"{len(pending)} bookies need new disks; {wait}" if pending else None)
        change = self.go_on(departure) if is_leaving(departure) else self.begin(departure, departure is not surplus)
        change.needs_spare |= bool(due) and len(self.seen.pods(Component.BOOKIE)) > self.wanted
        return change


def empty_bookies(
    seen: Observation, spec: ClusterSpec, others: Change, metadata: Metadata, pending: list[Departure]
) -> Change:
    """`others` is what this pass does already."""
    return _Emptying(seen, spec, others, metadata).plan(pending)
