"""The brokers' admin API, with the credentials that a user gets."""

import asyncio
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import quote
from weakref import WeakValueDictionary

import aiohttp
import msgspec
from prometheus_client import Counter
from yarl import URL

from pulsar_operator.api.names import dashed
from pulsar_operator.api.observation import Verdict

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
HEALTH_SECONDS = 30
READ_SECONDS = 8
TRIES = 3
MAX_ANSWER_BYTES = 64 << 20
FAILURES = (aiohttp.ClientError, OSError, ValueError, KeyError)
WRITES = Counter("pulsar_operator_admin_writes", "Calls to the brokers' admin API that change something")
# Each lasts as long as a connection uses it, since a calm cluster's brokers are seldom called.
_CONTEXTS = WeakValueDictionary[bytes, ssl.SSLContext]()


class BrokerError(Exception):
    """The message never quotes an answer or a header, so it is safe to show."""

    def __init__(self, message: str, status: int = 0, location: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.status, self.location = status, location
        self.reason = reason
        """Pulsar's own words for refusing. They can repeat what the request held."""


@contextmanager
def tolerating(status: HTTPStatus) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        if error.status != status:
            raise


class _Refused(msgspec.Struct):
    reason: str


def _reason(answer: bytearray) -> str:
    try:
        return " ".join(decode(answer, _Refused).reason.split())[:300]
    except BrokerError:
        return ""


class Answer(bytearray):
    headers: Mapping[str, str]


def decode(answer: bytearray, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(answer, type=shape)
    except msgspec.DecodeError:
        raise BrokerError("the answer could not be read") from None


def topic_path(topic: str) -> str:
    domain, _, name = topic.partition("://")
    return "/".join([domain, *(quote(part, safe="") for part in name.split("/", 2))])


class BrokerApi:
    """Calls go to one pod's address and never follow a redirect, so the token reaches only the cluster's own pods."""

    KEEP_ALIVE_SECONDS = 15

    def __init__(self, connection: Mapping[str, bytes], tunnels: Mapping[str, int] | None = None) -> None:
        """`tunnels` has the local port that leads to each pod's address, for a caller outside Kubernetes."""
        self._tunnels = tunnels
        self._ids: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self.use(connection)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(keepalive_timeout=self.KEEP_ALIVE_SECONDS)
        return aiohttp.ClientSession(connector=connector, headers={"Content-Type": "application/json"})

    def use(self, connection: Mapping[str, bytes]) -> None:
        self._service = URL(connection.get("webServiceUrl", b"").decode())
        self._headers = {"Authorization": f"Bearer {connection['token'].decode()}"} if "token" in connection else {}
        self._authorities = connection.get("ca.crt")

    @property
    def tls(self) -> ssl.SSLContext | None:
        if not self._authorities:
            return None
        if not (context := _CONTEXTS.get(self._authorities)):
            context = _CONTEXTS[self._authorities] = ssl.create_default_context(cadata=self._authorities.decode())
            # As Pulsar's clients do: any certificate in ca.crt is an anchor, whatever its profile.
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, ip: str | None, path: str, seconds: float, body: object = None) -> Answer:
        """Without `ip`, through the Service. `path` is already quoted."""
        if self._session.closed:
            raise BrokerError("the cluster is gone")
        root = self._service.with_host(ip) if ip else self._service
        if self._tunnels is not None:
            root = root.with_host(LOOPBACK).with_port(self._tunnels[ip or ""])
        WRITES.inc(method != "GET")
        url, tls = URL(f"{root}/{path}", encoded=True), self.tls
        try:
            async with self._session.request(
                method,
                url,
                json=body,
                headers=self._headers,
                ssl=tls or True,
                server_hostname=self._service.host if tls else None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=2),
            ) as response:
                answer = Answer()
                answer.headers = response.headers
                async for chunk in response.content.iter_any():
                    answer += chunk
                    if len(answer) > MAX_ANSWER_BYTES:
                        raise BrokerError(f"the answer exceeds {MAX_ANSWER_BYTES >> 20} MiB")
        except aiohttp.ConnectionTimeoutError:
            raise BrokerError(
                "no connection; any NetworkPolicy on brokers must admit the operator to their web port"
            ) from None
        except FAILURES as error:
            raise BrokerError(f"the call failed with {type(error).__name__}") from None
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            location = response.headers.get("Location", "")
            raise BrokerError(f"the broker answered {response.status}", response.status, location, _reason(answer))
        return answer

    async def call_owner(
        self, method: str, ips: Sequence[str], path: str, seconds: float, body: object = None, subject: str = ""
    ) -> Answer:
        """Follows redirects among the brokers, from the first or from the one that last answered about `subject`."""
        ip, query = known if (known := self._owners.pop(subject, "")) in ips else ips[0], ""
        for _ in range(TRIES):
            try:
                answer = await self.call(method, ip, path + query, seconds, body)
            except BrokerError as error:
                location = URL(error.location)
                owner = next((each for each in ips if (location.host or "").startswith(f"{dashed(each)}.")), None)
                if error.status != HTTPStatus.TEMPORARY_REDIRECT or not owner:
                    raise
                ip, is_chosen = owner, location.query.get("authoritative") == "true"
                query = f"{'&' if '?' in path else '?'}authoritative=true" if is_chosen else ""
            else:
                self._owners |= {subject: ip} if subject else {}
                return answer
        raise BrokerError("the brokers keep redirecting")

    async def broker_id(self, ip: str) -> str:
        if dashed(ip) not in self._ids:
            listed = decode(await self.call("GET", ip, "admin/v2/brokers", READ_SECONDS), list[str])
            self._ids = {broker_id.partition(".")[0]: broker_id for broker_id in listed}
        if dashed(ip) not in self._ids:
            raise BrokerError("it has not registered")
        return self._ids[dashed(ip)]


async def can_publish(connection: dict[str, bytes], ip: str | None = None) -> Verdict:
    """Through the Service, or at one pod's address. A broker that is just stopping is no verdict on the others."""
    async with BrokerApi(connection) as api:
        for _ in range(TRIES):
            try:
                await api.call("GET", ip, "admin/v2/brokers/health?topicVersion=V2", HEALTH_SECONDS)
                return Verdict(True)
            except BrokerError as error:
                detail = str(error)
            await asyncio.sleep(0.3)
    return Verdict(False, detail)
