"""Ledgers on bookies, with an auditor, a replication worker and the copier, each moving one ledger in a step."""

from dataclasses import replace

from pulsar_operator.api import znodes
from pulsar_operator.api.ledgers import DiskUse, Ledger

GIB = 2**30


class FakeStorage:
    def __init__(self, pulsar):
        self.pulsar = pulsar
        self.ledgers = []
        self.used = {}
        """The share of each pod's ledger disks."""
        self.marked = set()
        self.copies = self.recovers = True

    def add(self, *ensemble, ack=None, topic="persistent://shop/orders/paid", length=1000):
        ids = [each.id for each in ensemble]
        self.ledgers.append(Ledger(len(self.ledgers), topic, len(ids), ack or len(ids), [ids], length))

    def on(self, bookie_id):
        return [ledger for ledger in self.ledgers if bookie_id in ledger.ensembles[0]]

    def writable(self):
        return sorted(self.pulsar.children(znodes.WRITABLE).keys() - {"readonly"})

    def registered(self):
        return {*self.writable(), *self.pulsar.children(znodes.READ_ONLY)}

    def audit(self):
        self.marked = {id_ for ledger in self.ledgers for id_ in ledger.ensembles[0]} - self.registered()

    def _move_one(self, bookie_id):
        for ledger in self.on(bookie_id):
            (ensemble,) = ledger.ensembles
            targets = [id_ for id_ in self.writable() if id_ not in ensemble]
            if targets and self.registered().intersection(ensemble):
                moved = [targets[ledger.id % len(targets)] if id_ == bookie_id else id_ for id_ in ensemble]
                self.ledgers[self.ledgers.index(ledger)] = replace(ledger, ensembles=[moved])
                return

    def step(self, copiers):
        for pod in copiers if self.copies else ():
            self._move_one(pod["spec"]["containers"][0]["env"][-1]["value"])
        for bookie_id in self.marked if self.recovers else ():
            self._move_one(bookie_id)
        self.marked = {id_ for id_ in self.marked if self.on(id_)} - self.registered()

    def disk_use(self, pod):
        return DiskUse(int(self.used.get(pod, 0.01) * 50 * GIB), 50 * GIB)
