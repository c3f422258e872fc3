"""Steers flood_program.py in the client pod, and makes disks hang."""

import os
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from lab.client import ClientPod
from lab.kubectl import ROOT, CommandError, get, kubectl, run, until

PRODUCERS = 16
SMALL_RATE = 50
LEAD_SECONDS = 8
MOST_COPIES = 3
JOURNAL_BYTES = 4 << 30


def stall(namespace: str, claim: str, seconds: int, each: float | None = None) -> None:
    """Writes to the claim's volume hang for `seconds`, or for `each` at a time during them. It needs the rig."""
    volume = get(namespace, "pv", get(namespace, "pvc", claim)["spec"]["volumeName"])
    rounds = [str(seconds), "1"] if each is None else [str(each), str(round(seconds / each))]
    run(f"{ROOT}/lab/lab", "stall", volume["spec"]["local"]["path"], *rounds)


@dataclass(frozen=True)
class Outcome:
    sends: list[tuple[float, float, bool]]
    """Of the small messages: when each was sent, how long it took, and whether it was stored."""
    acknowledged: dict[str, list[tuple[int, float]]]
    size: int

    @property
    def failed(self) -> int:
        return sum(not stored for _, _, stored in self.sends)

    def p99(self, since: float, until: float = float("inf")) -> float:
        return statistics.quantiles((took for sent, took, _ in self.sends if since <= sent < until), n=100)[-1]

    def flood_bytes(self, since: float = 0, until: float = float("inf")) -> int:
        return self.size * sum(since <= at < until for each in self.acknowledged.values() for _, at in each)


@dataclass(frozen=True)
class Flood:
    client: ClientPod
    connection: dict[str, str]
    name: str
    """The start of its topics' names."""
    size: int
    producers: int = PRODUCERS
    small_topics: int = 6
    chunked: bool = False
    most_bytes: int = 8 << 30

    @property
    def topics(self) -> list[str]:
        return [f"{self.name}-large-{n}" for n in range(self.producers)]

    @property
    def _small_topics(self) -> list[str]:
        return [f"{self.name}-small-{n}" for n in range(self.small_topics)]

    def _call(self, action: str, **arguments: Any) -> Any:
        return self.client.call(action, self.connection, "flood_program", **arguments)

    def run(self, seconds: float, *events: tuple[float, Callable[[], object]]) -> Outcome:
        """Each event is called that many seconds after the onset."""
        needed = MOST_COPIES * (self.most_bytes + min(self.most_bytes, JOURNAL_BYTES))
        if shutil.disk_usage(os.environ.get("LAB_HOME", ".")).free < needed:
            raise CommandError(f"a flood could fill this machine's disk: it needs {needed >> 30} GiB free")
        start = time.time() + LEAD_SECONDS
        timed = partial(self._call, start=start, seconds=seconds)

        def happen(after: float, event: Callable[[], object]) -> None:
            time.sleep(max(start + after - time.time(), 0))
            event()

        with ThreadPoolExecutor(2 + len(events)) as pool:
            small_topics = self._small_topics
            small = pool.submit(timed, "bystand", topics=small_topics, rate=SMALL_RATE) if small_topics else None
            options = {"size": self.size, "most_bytes": self.most_bytes, "chunked": self.chunked}
            large = pool.submit(timed, "flood", topics=self.topics, **options) if self.producers else None
            for happening in [pool.submit(happen, *event) for event in events]:
                happening.result()
            return Outcome(small.result() if small else [], large.result() if large else {}, self.size)

    def _admin(self, method: str, topic: str, suffix: str) -> None:
        path = f"/admin/v2/persistent/{'' if '/' in topic else 'public/default/'}{topic}{suffix}"
        self.client.call("admin", self.connection, path=path, method=method)

    def lost(self, outcome: Outcome) -> int:
        """Acknowledged large messages that the bookies do not give back."""
        numbers = {topic: [number for number, _ in each] for topic, each in outcome.acknowledged.items()}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda topic: self._admin("PUT", topic, "/unload"), numbers))
        return int(self._call("missing", acknowledged=numbers))

    def delete(self) -> None:
        """Call it once the guard has let go: a bookie frees most files only by compaction."""
        topics = [*self.topics, *self._small_topics]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda topic: self._admin("DELETE", topic, "?force=true"), topics))
        # By themselves, bookies would keep the data for another quarter of an hour.
        pods = get(self.client.namespace, "pods", "--field-selector=status.phase=Running")["items"]
        bookies = [name for pod in pods if "-bookie-" in (name := pod["metadata"]["name"])]

        def collect(bookie: str, method: str) -> str:
            command = ("curl", "-sX", method, "localhost:8000/api/v1/bookie/gc")
            return kubectl(self.client.namespace, "exec", bookie, "--", *command)

        for bookie in bookies:
            collect(bookie, "PUT")
        # That work, and the discards after it, must not fall into the next flood.
        until(
            lambda: not any("true" in collect(bookie, "GET") for bookie in bookies), "the bookies to free their files"
        )
        os.sync()
