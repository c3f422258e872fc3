"""What every drill of storage runs under."""

from contextlib import contextmanager

from lab.kubectl import create_namespace, delete_namespace
from tests.e2e.cluster import Cluster

TOPICS = [f"busy-{n}" for n in range(8)]
RATE = 40


@contextmanager
def running(namespace, spec, before_apply=lambda: None):
    create_namespace(namespace)
    try:
        cluster = Cluster(namespace, "shop", spec)
        before_apply()
        cluster.apply()
        cluster.await_settled()
        yield cluster
    finally:
        delete_namespace(namespace)


@contextmanager
def load(cluster, name, **options):
    """No send fails, by default within the client's usual 30 s, and all that is stored is read from the bookies."""
    with cluster.under_load(name), cluster.traffic(TOPICS, **options) as traffic:
        traffic.ask(rate=RATE)
        yield
        counts = traffic.finish(180)
    print(f"{name}: {counts}")
    assert counts["sent"] > 0
    assert (counts["failed"], counts["disordered"]) == (0, 0), counts


def store_idle_topics(cluster, count=6, namespace="public/default"):
    """Each has an open ledger that nobody writes to."""
    assert cluster.call("flood", topic=f"{namespace}/idle", producers=count, count=20, size=1000) == 20 * count
    cluster.stored |= {f"{namespace}/idle-{n}": 20 for n in range(count)}


def store_single_copies(cluster):
    single = {"bookkeeperEnsemble": 1, "bookkeeperWriteQuorum": 1, "bookkeeperAckQuorum": 1}
    cluster.admin("namespaces/public/single", method="PUT", body={"persistence": single})
    store_idle_topics(cluster, 12, "public/single")


def single_copies_on(cluster, bookie_id):
    return [ledger for ledger in cluster.ledgers() if ledger.ensembles[0] == [bookie_id] and "idle" in ledger.topic]


def fill(cluster, pod, disk, share):
    """With a file of its own, which is quicker than messages and makes no other bookie fuller."""
    used, free = map(int, cluster.exec(pod, "df", "-B1", "--output=used,avail", f"/volumes/{disk}").split()[-2:])
    cluster.exec(pod, "fallocate", "-l", str(int(share * (used + free)) - used), f"/volumes/{disk}/filler-{share}")
