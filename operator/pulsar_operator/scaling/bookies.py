"""Whether a bookie is what brokers are waiting for."""

from pulsar_operator.api.stats import BookieSample, Requests

SLOW_MILLISECONDS = 100


def _slowness(kind: str, before: Requests, after: Requests) -> str | None:
    done = after.done - before.done
    if done == 0 and before.in_progress and after.in_progress:
        return f"finishes no {kind}"
    if done > 0 and (mean := (after.milliseconds - before.milliseconds) / done) > SLOW_MILLISECONDS:
        return f"takes {mean:.0f} ms for a {kind}"
    return None


def trouble(before: BookieSample | None, after: BookieSample | None) -> str | None:
    """From two readings, because a hung disk has no latency to report."""
    if not before or not after:
        return "does not report its metrics"
    if before.pushes_back and after.pushes_back:
        return "has stopped reading from brokers"
    return _slowness("write", before.adds, after.adds) or _slowness("read", before.reads, after.reads)
