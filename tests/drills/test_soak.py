"""Seeded edits, pod kills, disk stalls and load swings, which do not wait for each other.

SOAK_SEEDS, such as `1,2,3`, and SOAK_MINUTES choose the runs. A seed fixes what happens, but not what it meets.
"""

import os
import random
import time

import pytest

from lab.flood import stall
from lab.kubectl import OPERATOR_NAMESPACE, CommandError, kill_operator, kubectl, until
from tests.drills.load import RATE, TOPICS, running, store_idle_topics

SEEDS = [int(seed) for seed in os.environ.get("SOAK_SEEDS", "1").split(",")]
SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", "30"))
PAUSE_SECONDS = (15, 75)
MIB = 2**20
SPEC = {
    "zookeeper": {"data": {"size": "2Gi", "storageClassName": "expandable"}},
    "bookies": {"ledgers": {"size": "6Gi", "storageClassName": "expandable"}},
    "brokers": {"autoscale": {"min": 2, "max": 3, "scaleInAfter": "1m"}},
    "autoRecovery": {"config": {"auditorPeriodicPlacementPolicyCheckInterval": 120}},
}


class Mischief:
    def __init__(self, cluster, traffic, seed):
        self.cluster, self.traffic, self.random = cluster, traffic, random.Random(seed)
        self.ledger_gib = 6
        self.number = 0

    def happen(self):
        self.number += 1
        weights = {
            self.edit_config: 3,
            self.resize: 3,
            self.grow_disks: 1,
            self.replace_member: 1,
            self.kill_pod: 5,
            self.kill_operator: 2,
            self.stall_disk: 3,
            self.swing_load: 3,
            self.send_large_messages: 1,
        }
        (event,) = self.random.choices(list(weights), list(weights.values()))
        return f"{event.__name__}: {event()}"

    def pick(self, names):
        """One draw, however many there are to pick from, so that later draws do not depend on timing."""
        return sorted(names)[int(self.random.random() * len(names))]

    def edit(self, changes):
        self.cluster.change(changes)
        return changes

    def edit_config(self):
        keys = {"zookeeper": "maxClientCnxns", "bookies": "gcWaitTime", "brokers": "maxConcurrentHttpRequests"}
        tier = self.pick(keys)
        return self.edit({tier: {"config": {keys[tier]: 600_000 + self.number}}})

    def resize(self):
        choices = [
            *({"bookies": {"replicas": count}} for count in (3, 4, 5)),
            *({"zookeeper": {"replicas": count}} for count in (3, 5)),
            *({"brokers": {"autoscale": {"min": count}}} for count in (1, 2, 3)),
        ]
        return self.edit(self.random.choice(choices))

    def grow_disks(self):
        self.ledger_gib += 1
        return self.edit({"bookies": {"ledgers": {"size": f"{self.ledger_gib}Gi"}}})

    def replace_member(self):
        tier = self.pick(["zookeeper", "bookies"])
        return self.edit({tier: {"replace": [self.pick(self.cluster.members(tier))]}})

    def kill_pod(self):
        pod = self.pick(self.cluster.pods())
        self.cluster.kubectl("delete", "pod", pod, "--grace-period=1", "--wait=false", "--ignore-not-found")
        return pod

    def kill_operator(self):
        kill_operator()

    def stall_disk(self):
        claim, seconds = self.pick(self.cluster.claims()), self.random.randint(3, 25)
        try:
            stall(self.cluster.namespace, claim, seconds)
        except (CommandError, KeyError):
            return f"{claim} has no volume just now"
        return f"{claim} for {seconds} s"

    def swing_load(self):
        self.traffic.ask(rate=(rate := self.random.choice([0, 10, RATE, 5 * RATE, 10 * RATE])))
        return f"{rate} messages a second"

    def send_large_messages(self):
        self.cluster.send(f"large-{self.number}", 10, size=5 * MIB - 1024, timeout=240)


def closed_in_one_zone(cluster):
    """While the other zones are down, writes go on in one."""
    zones, closed = cluster.zones(), (ledger for ledger in cluster.ledgers() if ledger.length)
    return [each for each in closed if any(len(set(map(zones.get, copies))) == 1 for copies in each.write_sets())]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_settles_unaided_and_every_acknowledged_message_is_read_back(operator, seed):
    with running(f"soak-{seed}", SPEC) as cluster:
        store_idle_topics(cluster)
        with cluster.traffic(TOPICS, patience=240, kept=True) as traffic:
            traffic.ask(rate=RATE)
            mischief, began, due = Mischief(cluster, traffic, seed), time.monotonic(), 0
            while due < SECONDS:
                time.sleep(max(began + due - time.monotonic(), 0))
                print(f"{time.monotonic() - began:4.0f} s {mischief.happen()}", flush=True)
                due += mischief.random.uniform(*PAUSE_SECONDS)
            # Every tier can have a roll or a change of members still before it.
            cluster.await_settled(1200)
            print(f"settled after {time.monotonic() - began:.0f} s", counts := traffic.finish(300))
            for topic in TOPICS:
                cluster.admin(f"persistent/public/default/{topic}/unload", method="PUT")
            assert traffic.ask(read_back=True)["missing"] == 0
        assert counts["sent"] > counts["failed"] == counts["disordered"] == 0
        cluster.assert_nothing_lost()
        until(lambda: not closed_in_one_zone(cluster), "copies to be spread over zones again", 300, pause=10)

        wanted = {"zookeeper": 3, "bookies": 4}
        wanted = {tier: cluster.spec[tier].get("replicas", default) for tier, default in wanted.items()}
        assert {tier: len(cluster.members(tier)) for tier in wanted} == wanted
        assert len(cluster.claims()) == wanted["zookeeper"] + 2 * wanted["bookies"]
        log = kubectl(OPERATOR_NAMESPACE, "logs", "--selector=app.kubernetes.io/name=pulsar-operator", "--tail=-1")
        assert "Traceback" not in log
