"""Runs in the client pod: publishes without batching, and drains what it has published."""

import itertools
import statistics
import threading
import time
from functools import partial
from typing import Any

import pulsar

from lab.client_program import Connection, answer, connect, subscribe

MOST_BYTES = 3 << 30
IN_FLIGHT, BYTES_IN_FLIGHT = 256, 16 << 20


def publish(connection: Connection, topics: list[str], size: int, seconds: int, rate: float = 0) -> dict[str, float]:
    """Without a rate, as fast as the answers come. With one, a wait counts from when the message was due."""
    client, payload, waits, failures = connect(connection), bytes(size), list[float](), list[float]()
    subscribe(client, topics, "keep").close()
    producers = [client.create_producer(topic, block_if_queue_full=True, batching_enabled=False) for topic in topics]
    window = min(IN_FLIGHT, BYTES_IN_FLIGHT // size)
    room = threading.Semaphore(window)

    def on_receipt(due: float, result: Any, _: Any) -> None:
        (waits if result == pulsar.Result.Ok else failures).append(time.monotonic() - due)
        room.release()

    began = time.monotonic()
    for number in itertools.takewhile(lambda _: time.monotonic() - began < seconds, range(MOST_BYTES // size)):
        room.acquire()
        due = began + number / rate if rate else time.monotonic()
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        producers[number % len(producers)].send_async(payload, partial(on_receipt, due))
    for _ in range(window):
        room.acquire()
    if failures:
        raise RuntimeError(f"{len(failures)} sends failed")
    took, p99 = time.monotonic() - began, statistics.quantiles(waits, n=100, method="inclusive")[-1]
    return {"count": len(waits), "rate": len(waits) / took, "p99": p99}


def drain(connection: Connection, topics: list[str], size: int, count: int) -> float:
    """Returns messages a second."""
    client, began = connect(connection), time.monotonic()
    queue = min(1000, BYTES_IN_FLIGHT // size)
    options = {"receiver_queue_size": queue, "consumer_type": pulsar.ConsumerType.Failover}
    consumer = client.subscribe(topics, "keep", **options)
    for _ in range(count):
        consumer.acknowledge(consumer.receive(60_000))
    rate = count / (time.monotonic() - began)
    consumer.close()
    return rate


if __name__ == "__main__":
    answer(globals())
