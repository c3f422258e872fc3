"""Runs in the client pod: numbered messages at a steady rate, and consumers that check them.

It answers each line of JSON on its input with one, and ends at an empty line or after MAX_SECONDS.
"""

import itertools
import json
import os
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import pulsar

from lab.client_program import Connection, connect, subscribe

MAX_SECONDS = 3600
KEYS = 4
LATE_SECONDS = 1


class Traffic:
    """`consumer` is quick, none, slow, silent (it never acknowledges) or failing. A send fails after `patience` s.

    With `kept`, a second subscription holds every message for `read_back`.
    """

    def __init__(
        self,
        connection: Connection,
        topics: list[str],
        consumer: str = "quick",
        delay: int = 0,
        batch: int = 1,
        patience: int = 30,
        kept: bool = False,
    ) -> None:
        self.client, self.consumer, self.delay, self.batch = connect(connection, 120), consumer, delay, batch
        self.topics, self.patience, self.kept = topics, patience, kept
        self.rate, self.started = 0.0, time.monotonic()
        self.counts = Counter[str]()
        self.acknowledged: set[tuple[int, int]] = set()
        self.received: set[tuple[int, int]] = set()
        self.last: dict[tuple[int, int], int] = defaultdict(lambda: -1)
        self.longest = 0.0
        self.lock = threading.Lock()
        with ThreadPoolExecutor(8) as pool:
            self.consumers, self.producers = zip(*pool.map(self.open, topics), strict=True)
        threading.Thread(target=self.publish, daemon=True).start()

    def open(self, topic: str) -> tuple[Any, Any]:
        if self.kept:
            subscribe(self.client, topic, "kept").close()
        is_healthy = self.consumer == "quick" and not self.delay
        consumer = self.client.subscribe(
            topic,
            "load",
            consumer_type=pulsar.ConsumerType.Failover if is_healthy else pulsar.ConsumerType.Shared,
            message_listener=None if self.consumer in ("none", "slow") else self.on_message,
            receiver_queue_size=10 if self.consumer == "slow" else 1000,
            negative_ack_redelivery_delay_ms=500,
        )
        if self.consumer == "none":
            consumer.close()
        if self.consumer == "slow":
            threading.Thread(target=self.dawdle, args=[consumer], daemon=True).start()
        options = {"batching_enabled": self.batch > 1, "batching_max_publish_delay_ms": 50}
        return consumer, self.client.create_producer(
            topic, block_if_queue_full=True, send_timeout_millis=1000 * self.patience, **options
        )

    def dawdle(self, consumer: Any) -> None:
        while True:
            self.on_message(consumer, consumer.receive())
            time.sleep(0.5)

    def on_message(self, consumer: Any, message: Any) -> None:
        topic, number, sent = json.loads(message.data())
        # An earlier run can end before its last acknowledgements are sent.
        if sent < self.started:
            consumer.acknowledge(message)
            return
        waited = time.monotonic() - sent
        with self.lock:
            if (topic, number) in self.received:
                self.counts["duplicates"] += 1
            else:
                self.received.add((topic, number))
                self.counts["late"] += waited > LATE_SECONDS
                self.counts["disordered"] += number < self.last[topic, number % KEYS]
                self.last[topic, number % KEYS], self.longest = number, max(self.longest, waited)
        if self.consumer == "failing":
            consumer.negative_acknowledge(message)
        elif self.consumer != "silent":
            consumer.acknowledge(message)

    def on_receipt(self, identity: tuple[int, int], result: Any, _: Any) -> None:
        with self.lock:
            if result == pulsar.Result.Ok:
                self.acknowledged.add(identity)
            else:
                self.counts["failed"] += 1

    def publish(self) -> None:
        identities = ((topic, n) for n in itertools.count() for topic in range(len(self.producers)))
        options = {"deliver_after": timedelta(seconds=self.delay)} if self.delay else {}
        owed, then = 0.0, time.monotonic()
        while True:
            time.sleep(0.01)
            owed, then = owed + self.rate * (time.monotonic() - then), time.monotonic()
            for topic, number in itertools.islice(identities, int(owed) // self.batch * self.batch):
                payload = json.dumps([topic, number, time.monotonic()]).encode()
                receipt = partial(self.on_receipt, (topic, number))
                self.producers[topic].send_async(payload, receipt, partition_key=str(number % KEYS), **options)
                owed -= 1
                with self.lock:
                    self.counts["sent"] += 1

    def report(self) -> dict[str, float]:
        with self.lock:
            counts = {name: self.counts[name] for name in ("sent", "failed", "duplicates", "late", "disordered")}
            unanswered = counts["sent"] - counts["failed"] - len(self.acknowledged)
            backlog = len(self.acknowledged - self.received)
            return {**counts, "unanswered": unanswered, "backlog": backlog, "longest": self.longest}

    def read_back(self) -> int:
        """How many acknowledged messages the topics do not give a second time."""
        missing, consumer = set(self.acknowledged), subscribe(self.client, self.topics, "kept")
        with suppress(pulsar.Timeout):
            while missing:
                missing.discard(tuple(json.loads(consumer.receive(60_000).data())[:2]))
        return len(missing)

    def restart_counts(self) -> None:
        with self.lock:
            self.counts["late"], self.counts["duplicates"], self.longest = 0, 0, 0


def main() -> None:
    threading.Timer(MAX_SECONDS, os._exit, [1]).start()
    traffic = Traffic(**json.loads(sys.stdin.readline()))
    print("{}", flush=True)
    while line := sys.stdin.readline().strip():
        request = json.loads(line)
        traffic.rate = request.get("rate", traffic.rate)
        if request.get("restart_counts"):
            traffic.restart_counts()
        missing = {"missing": traffic.read_back()} if request.get("read_back") else {}
        print(json.dumps(traffic.report() | missing), flush=True)
    # The native client's threads can crash the interpreter's own clean-up.
    os._exit(0)


if __name__ == "__main__":
    main()
