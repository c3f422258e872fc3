"""Runs in the client pod: reads one request as JSON, and prints the result as JSON."""

import json
import logging
import os
import socket
import ssl
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pulsar

Connection = dict[str, str]
STOP = Path(tempfile.gettempdir(), "stop")


def connect(connection: Connection, timeout: int = 30) -> Any:
    options: dict[str, Any] = {}
    if "ca.crt" in connection:
        with tempfile.NamedTemporaryFile("w", delete=False) as authority:
            authority.write(connection["ca.crt"])
        options.update(tls_trust_certs_file_path=authority.name, tls_validate_hostname=True)
    if "token" in connection:
        options.update(authentication=pulsar.AuthenticationToken(connection["token"]))
    quiet = pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull)
    return pulsar.Client(connection["serviceUrl"], operation_timeout_seconds=timeout, logger=quiet, **options)


def subscribe(client: Any, topic: str | list[str], subscription: str) -> Any:
    return client.subscribe(topic, subscription, initial_position=pulsar.InitialPosition.Earliest)


def kept_producer(client: Any, topic: str) -> Any:
    """Pulsar keeps a message only for a subscription."""
    subscribe(client, topic, "keep").close()
    return client.create_producer(topic, send_timeout_millis=120_000, block_if_queue_full=True)


def send(connection: Connection, topic: str, count: int, size: int = 0, timeout: int = 30) -> list[int]:
    """Send numbered messages, and return the numbers that were acknowledged."""
    client = connect(connection, timeout)
    producer = kept_producer(client, topic)
    acknowledged = []
    for number in range(count):
        producer.send(str(number).encode().ljust(size))
        acknowledged.append(number)
    client.close()
    return acknowledged


def send_until_stopped(connection: Connection, topic: str, seconds: int) -> list[int]:
    """Ten numbered messages a second, until `stop`. Any failed send is an error."""
    STOP.unlink(missing_ok=True)
    client = connect(connection, 120)
    producer = kept_producer(client, topic)
    acknowledged: list[int] = []
    while not STOP.exists() and len(acknowledged) < 10 * seconds:
        producer.send(str(len(acknowledged)).encode())
        acknowledged.append(len(acknowledged))
        time.sleep(0.1)
    return acknowledged


def churn(connection: Connection, topic: str, ledgers: int) -> None:
    client = connect(connection)
    for _ in range(ledgers):
        producer = kept_producer(client, topic)
        producer.send(b"0")
        producer.close()
        admin(connection, f"/admin/v2/persistent/public/default/{topic}/unload", "PUT")


def stop(_: Connection) -> None:
    STOP.touch()


def flood(connection: Connection, topic: str, producers: int, count: int, size: int) -> int:
    with ThreadPoolExecutor(producers) as pool:
        return sum(map(len, pool.map(lambda n: send(connection, f"{topic}-{n}", count, size, 120), range(producers))))


def receive(connection: Connection, topic: str, count: int) -> list[int]:
    """Read from the start of the topic, with a new subscription each time, until `count` different ones came."""
    client = connect(connection, 120)
    consumer = subscribe(client, topic, f"read-{time.time_ns()}")
    numbers: list[int] = []
    while len(set(numbers)) < count:
        message = consumer.receive(60_000)
        numbers.append(int(message.data()))
        consumer.acknowledge(message)
    client.close()
    return numbers


def _with_holes(client: Any, topic: str) -> Any:
    options = {"consumer_type": pulsar.ConsumerType.Shared, "initial_position": pulsar.InitialPosition.Earliest}
    return client.subscribe(topic, "holes", **options)


def acknowledge_even(connection: Connection, topic: str, count: int) -> None:
    client = connect(connection)
    consumer = _with_holes(client, topic)
    for message in (consumer.receive(30_000) for _ in range(count)):
        if int(message.data()) % 2 == 0:
            consumer.acknowledge(message)
    client.close()


def unacknowledged(connection: Connection, topic: str) -> list[int]:
    client = connect(connection)
    consumer, numbers = _with_holes(client, topic), []
    with suppress(pulsar.Timeout):
        while True:
            numbers.append(int(consumer.receive(3000).data()))
    client.close()
    return sorted(numbers)


def accepts(host: str | None, port: int | None, timeout: float) -> bool:
    try:
        socket.create_connection((host, port or 0), timeout).close()
    except OSError:
        return False
    return True


def first_message(connection: Connection, seconds: int) -> None:
    """Return as soon as one message is acknowledged. A fresh client for each try keeps its back-off out of the time."""
    url = urllib.parse.urlsplit(connection["serviceUrl"])
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if accepts(url.hostname, url.port, 0.5):
            client = connect(connection, 10)
            try:
                client.create_producer("first").send(b"first")
                return
            except pulsar.PulsarException as error:
                logging.warning("not yet: %s", error)
                client.close()
        time.sleep(0.25)
    raise TimeoutError("no message was acknowledged")


def admin(connection: Connection, path: str, method: str = "GET", body: Any = None) -> tuple[int, str]:
    headers = {"Content-Type": "application/json"}
    if "token" in connection:
        headers["Authorization"] = f"Bearer {connection['token']}"
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(connection["webServiceUrl"] + path, data, headers, method=method)
    context = ssl.create_default_context(cadata=connection.get("ca.crt"))
    try:
        with urllib.request.urlopen(request, context=context, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        if refusal.code == 307:
            return admin({**connection, "webServiceUrl": refusal.headers["Location"]}, "", method, body)
        return refusal.code, refusal.read().decode()


def answer(actions: dict[str, Any]) -> None:
    call = json.load(sys.stdin)
    print(json.dumps(actions[call["action"]](call["connection"], **call["arguments"])), flush=True)
    # The native client's threads can crash the interpreter's own clean-up.
    os._exit(0)


if __name__ == "__main__":
    answer(globals())
