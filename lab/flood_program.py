"""Runs in the client pod: producers of large messages, and a client of small ones beside them.

Times are seconds since `start`, a moment of the wall clock that the caller chooses.
"""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pulsar

from lab.client_program import Connection, answer, connect, subscribe

IN_FLIGHT = 4
NUMBER_BYTES = 8


def _producer(client: Any, topic: str, **options: Any) -> Any:
    subscribe(client, topic, "keep").close()
    return client.create_producer(topic, batching_enabled=False, **options)


def _flood_one(
    connection: Connection, start: float, seconds: float, most: int, payload: bytes, chunked: bool, topic: str
) -> list[tuple[int, float]]:
    client = connect(connection, 120)
    producer, room = _producer(client, topic, chunking_enabled=chunked), threading.Semaphore(IN_FLIGHT)
    acknowledged = []

    def on_receipt(number: int, result: Any, _: Any) -> None:
        if result == pulsar.Result.Ok:
            acknowledged.append((number, time.time() - start))
        room.release()

    time.sleep(max(start - time.time(), 0))
    number = 0
    # A send that fails makes room for the next at once, as a retry would.
    while number < most and room.acquire(timeout=max(start + seconds - time.time(), 0)):
        if time.time() > start + seconds:
            break
        producer.send_async(number.to_bytes(NUMBER_BYTES) + payload, partial(on_receipt, number))
        number += 1
    producer.close()
    return acknowledged


def flood(
    connection: Connection, topics: list[str], start: float, seconds: float, size: int, most_bytes: int, chunked: bool
) -> dict[str, list[tuple[int, float]]]:
    """Each topic has its own connection. Returns the number and time of each acknowledged message."""
    most, payload = most_bytes // size // len(topics), os.urandom(size - NUMBER_BYTES)
    with ThreadPoolExecutor(len(topics)) as pool:
        results = pool.map(partial(_flood_one, connection, start, seconds, most, payload, chunked), topics)
        return dict(zip(topics, results, strict=True))


def bystand(
    connection: Connection, topics: list[str], start: float, seconds: float, rate: float
) -> list[tuple[float, float, bool]]:
    """Begins at once. Returns when each message was sent, how long its answer took, and whether it was stored."""
    client = connect(connection, 120)
    producers = [_producer(client, topic, max_pending_messages=0) for topic in topics]
    sends: list[tuple[float, float, bool]] = []

    def on_receipt(sent: float, result: Any, _: Any) -> None:
        sends.append((sent - start, time.time() - sent, result == pulsar.Result.Ok))

    began, count = time.time(), 0
    while (due := began + count / rate) < start + seconds:
        time.sleep(max(due - time.time(), 0))
        producers[count % len(producers)].send_async(count.to_bytes(NUMBER_BYTES), partial(on_receipt, time.time()))
        count += 1
    while len(sends) < count and time.time() < start + seconds + 60:
        time.sleep(0.1)
    return [*sends, *[(seconds, 60.0, False)] * (count - len(sends))]


def missing(connection: Connection, acknowledged: dict[str, list[int]]) -> int:
    """How many of these messages cannot be read back."""
    client = connect(connection, 120)

    def count_missing(topic: str) -> int:
        left, reader = (
            set(acknowledged[topic]),
            client.create_reader(topic, pulsar.MessageId.earliest, receiver_queue_size=2),
        )
        try:
            while left:
                left.discard(int.from_bytes(reader.read_next(60_000).data()[:NUMBER_BYTES]))
        except pulsar.Timeout:
            pass
        reader.close()
        return len(left)

    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(count_missing, acknowledged))


if __name__ == "__main__":
    answer(globals())
