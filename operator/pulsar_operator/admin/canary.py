"""A producer of empty messages on one broker, which waits just as any light client there does.

The broker's own health check will not do: it takes ten round trips, some to ZooKeeper, and fills the log.
"""

import asyncio
import struct
import time
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from yarl import URL

from pulsar_operator.admin.broker import BrokerApi, BrokerError
from pulsar_operator.admin.protobuf import encode, fields_of
from pulsar_operator.api.names import OPERATOR

# In PulsarApi.proto, a command's type is also the number of the field that holds it.
CONNECT, CONNECTED, PRODUCER, SEND, SEND_RECEIPT, PRODUCER_SUCCESS, PING, PONG = 2, 3, 5, 6, 7, 17, 18, 19
PROTOCOL_VERSION = 19
CONNECT_SECONDS, ANSWER_SECONDS = 2, 30
MAX_FRAME_BYTES = 64 << 10


def _sized(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


class Canary:
    def __init__(self, api: BrokerApi, connection: dict[str, bytes], ip: str) -> None:
        self._api, self._connection, self._ip = api, connection, ip
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._name, self._sequence = b"", 0

    @property
    def is_open(self) -> bool:
        return bool(self._name)

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams, self._name = None, b""

    def _write(self, kind: int, command: dict[int, int | bytes], message: bytes = b"") -> None:
        assert self._streams
        self._streams[1].write(_sized(_sized(encode({1: kind, kind: encode(command)})) + message))

    async def _await(self, kind: int) -> dict[int, list[Any]]:
        assert self._streams
        reader = self._streams[0]
        while True:
            total, size = struct.unpack(">II", await reader.readexactly(8))
            if total > MAX_FRAME_BYTES:
                raise BrokerError("the answer is not in Pulsar's protocol")
            command = fields_of(Empty.FromString((await reader.readexactly(total - 4))[:size]))
            if command[1] == [kind]:
                return fields_of(Empty.FromString(command[kind][0]))
            if command[1] != [PING]:
                raise BrokerError(f"the broker answered with the command {command[1]}")
            self._write(PONG, {})

    async def _open(self) -> None:
        service, token = URL(self._connection["serviceUrl"].decode()), self._connection.get("token")
        # Each broker owns such a topic, and keeps nothing of it.
        topic = f"persistent://pulsar/{await self._api.broker_id(self._ip)}/healthcheck"
        async with asyncio.timeout(CONNECT_SECONDS):
            self._streams = await asyncio.open_connection(self._ip, service.port)
        if tls := self._api.tls:
            await self._streams[1].start_tls(tls, server_hostname=service.host)
        credentials = {3: token, 5: b"token"} if token else {}
        self._write(CONNECT, {1: OPERATOR.encode(), 4: PROTOCOL_VERSION, **credentials})
        await self._await(CONNECTED)
        self._write(PRODUCER, {1: topic.encode(), 2: 0, 3: 0})
        self._name = (await self._await(PRODUCER_SUCCESS))[2][0]

    async def _send(self) -> None:
        self._sequence += 1
        metadata = encode({1: self._name, 2: self._sequence, 3: time.time_ns() // 10**6})
        self._write(SEND, {1: 0, 2: self._sequence}, _sized(metadata))
        await self._await(SEND_RECEIPT)

    async def step(self) -> None:
        """Opens the producer, or else has one message acknowledged."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await (self._send() if self.is_open else self._open())
        except (BrokerError, OSError, EOFError, DecodeError, LookupError, ValueError) as error:
            self.close()
            raise BrokerError(f"no test message through {self._ip}: {error!r}") from None
