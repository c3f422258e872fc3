"""Runs in the client pod: an application, which needs no rights but those on its own topics."""

import time
from contextlib import suppress
from typing import Any

import pulsar

from lab.client_program import Connection, answer, connect


def publish(connection: Connection, topic: str, numbers: list[int], size: int = 0, timeout: int = 20) -> None:
    client = connect(connection, timeout)
    producer = client.create_producer(topic, batching_enabled=False, send_timeout_millis=1000 * timeout)
    for number in numbers:
        producer.send(str(number).encode().ljust(size), partition_key=str(number))
    client.close()


def publish_until_cut_off(connection: Connection, topic: str, seconds: int) -> bool:
    """On one connection. Whether a send failed in that time."""
    producer, end = connect(connection, 3).create_producer(topic, send_timeout_millis=3000), time.monotonic() + seconds
    with suppress(pulsar.PulsarException):
        while time.monotonic() < end:
            producer.send(b"0")
            time.sleep(0.1)
        return False
    return True


def _drain(receive: Any, count: int, handle: Any) -> list[int]:
    """It waits for `count` messages, and then a moment for any that should not come."""
    numbers: list[int] = []
    with suppress(pulsar.Timeout):
        while True:
            message = receive(30_000 if len(numbers) < count else 300)
            numbers.append(int(message.data()))
            handle(message)
    return numbers


def consume(connection: Connection, topic: str, subscription: str, count: int, kind: str = "Shared") -> list[int]:
    """A subscription that does not exist yet would begin at the latest message."""
    client = connect(connection)
    consumer = client.subscribe(topic, subscription, getattr(pulsar.ConsumerType, kind))
    numbers = _drain(consumer.receive, count, consumer.acknowledge)
    client.close()
    return sorted(numbers)


def reject(connection: Connection, topic: str, subscription: str, redeliveries: int) -> list[int]:
    """Answers one message with a nack until the client gives it up, to the dead-letter topic of its own choice."""
    client, policy = connect(connection), pulsar.ConsumerDeadLetterPolicy(redeliveries)
    options = {"negative_ack_redelivery_delay_ms": 100, "dead_letter_policy": policy}
    consumer = client.subscribe(topic, subscription, pulsar.ConsumerType.Shared, **options)
    numbers = _drain(consumer.receive, redeliveries + 1, consumer.negative_acknowledge)
    time.sleep(2)
    client.close()
    return numbers


def read(connection: Connection, topic: str, count: int) -> list[int]:
    client = connect(connection)
    return _drain(client.create_reader(topic, pulsar.MessageId.earliest).read_next, count, lambda _: None)


if __name__ == "__main__":
    answer(globals())
