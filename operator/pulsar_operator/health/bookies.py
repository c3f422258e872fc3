"""Whether a bookie is what brokers and their clients are waiting for."""

from datetime import datetime, timedelta

from pulsar_operator.api.stats import BookieSample, Requests

SLOW_MILLISECONDS = 100
FULL_JOURNAL = 0.8
# The derived sizes add up to 0.9.
FULL_MEMORY = 0.95
SAMPLE_INTERVAL = timedelta(seconds=3)


def is_hung(before: Requests, after: Requests) -> bool:
    return after.done == before.done and bool(before.in_progress and after.in_progress)


def _slowness(kind: str, before: Requests, after: Requests) -> str | None:
    done = after.done - before.done
    if is_hung(before, after):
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
    if slowness := _slowness("write", before.adds, after.adds) or _slowness("read", before.reads, after.reads):
        return slowness
    if min(before.journal_memory, after.journal_memory) >= FULL_JOURNAL:
        return "has a full journal queue"
    return "has a full write cache" if after.cache_waits > before.cache_waits else None


def memory_pressure(sample: BookieSample) -> str | None:
    """It can outlast its cause, because the pool keeps what it has taken."""
    return f"uses {sample.direct_memory:.0%} of its direct memory" if sample.direct_memory >= FULL_MEMORY else None


class BookieCheck:
    """Compares each round of samples with the one before."""

    def __init__(self) -> None:
        self.slow: dict[str, str] | None = None
        """What is wrong with each bookie. None until the second round."""
        self._time: datetime | None = None
        self._samples: dict[str, BookieSample | None] = {}

    def is_due(self, now: datetime) -> bool:
        return not self._time or now - self._time >= SAMPLE_INTERVAL

    def note(self, samples: dict[str, BookieSample | None], now: datetime) -> None:
        if self._time:
            known = samples.keys() & self._samples.keys()
            self.slow = {name: found for name in known if (found := trouble(self._samples[name], samples[name]))}
        self._time, self._samples = now, samples
