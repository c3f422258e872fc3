"""Whether ZooKeeper is being swamped."""

from pulsar_operator.api.observation import ZooKeeperServer

# A server stops reading at 500, or sooner with more than three of them.
MANY_OUTSTANDING = 100
# A ledger that is opened, closed or given another bookie is one write each.
CHURN_PER_SECOND = 50
ZNODES_PER_SECOND = 20
SLOW_SYNC_MILLISECONDS = 100


def pressure(before: ZooKeeperServer, after: ZooKeeperServer, seconds: float) -> str | None:
    if min(before.outstanding, after.outstanding) >= MANY_OUTSTANDING:
        return f"has {after.outstanding:.0f} requests outstanding"
    if (writes := (after.ledger_writes - before.ledger_writes) / seconds) >= CHURN_PER_SECOND:
        return f"takes {writes:.0f} changes of ledgers and ensembles a second"
    if (growth := (after.znodes - before.znodes) / seconds) >= ZNODES_PER_SECOND:
        return f"grows by {growth:.0f} znodes a second"
    return None


def slow_disk(before: ZooKeeperServer, after: ZooKeeperServer) -> str | None:
    syncs = after.syncs - before.syncs
    mean = (after.sync_milliseconds - before.sync_milliseconds) / syncs if syncs > 0 else 0
    return f"takes {mean:.0f} ms to sync its log" if mean > SLOW_SYNC_MILLISECONDS else None
