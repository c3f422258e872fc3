"""Whether the other bookies can take over from one."""

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import amount
from pulsar_operator.api.ledgers import Survey
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import BookieIdentity, Record
from pulsar_operator.plan.bookie_count import wanted_bookies
from pulsar_operator.plan.claims import claims_of
from pulsar_operator.plan.members import Departure
from pulsar_operator.plan.storage_health import writable_bookies

# Compaction stops at 90%.
FULLEST = 0.85
GIB = 1 << 30


class Room:
    def __init__(self, seen: Observation, spec: ClusterSpec, record: Record) -> None:
        self.seen, self.spec, self.record, self.wanted = seen, spec, record, wanted_bookies(spec, record)
        self.ensemble = max(record.quorum_for(spec).ensemble, seen.survey.largest_ensemble if seen.survey else 0)
        self.most_spares = self.ensemble + 1

    def _others(self, departure: Departure) -> list[BookieIdentity]:
        return writable_bookies(self.seen, self.record, departure.pod.name)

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
        ledgers, used = self.spec.bookies.ledgers, sum(use.used for use in self.seen.disks.values())
        sizes = (amount(claim.size) for claim in claims_of(self.seen) if claim.kind == "ledgers")
        room = FULLEST * float(amount(ledgers.size)) * ledgers.count * self.wanted
        if used <= room or max(sizes) <= amount(ledgers.size):
            return None
        message = f"spec.bookies.ledgers.size: the {used / GIB:.1f}Gi that are stored would not fit. Raise it"
        return Refusal(message, "DataWouldNotFit")

    def shortage(self, departure: Departure, survey: Survey) -> str | None:
        uses = [self.seen.disks[bookie.id] for bookie in self._others(departure)]
        needed = min(self.seen.disks[departure.id].used, survey.of(departure.id).most_bytes)
        lacking = needed - sum(max(FULLEST * use.total - use.used, 0) for use in uses)
        return f"the other bookies lack {lacking / GIB:.1f}Gi for its data" if lacking > 0 else None

    def lack_of_writers(self, departure: Departure) -> str | None:
        others = len(self._others(departure))
        return f"{others} other bookies are writable, of {self.ensemble} needed" if others < self.ensemble else None

    def spares_for(self, departure: Departure, is_short: bool) -> int:
        """One writer more than an ensemble lets writes survive the loss of another bookie meanwhile."""
        more = max(self.ensemble + 1 - len(self._others(departure)), is_short)
        return min(max(len(self.record.bookies) - self.wanted, 0) + more, self.most_spares)
