"""Asks a broker to publish and read a message, with the credentials that a user gets."""

import asyncio
import ssl
from http import HTTPStatus

import aiohttp
from yarl import URL

from pulsar_operator.api.observation import Verdict

TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=2)
TRIES = 3


async def _health(connection: dict[str, bytes], ip: str | None) -> Verdict:
    service = URL(connection["webServiceUrl"].decode())
    url = (service.with_host(ip) if ip else service) / "admin/v2/brokers/health" % {"topicVersion": "V2"}
    headers = {"Authorization": f"Bearer {connection['token'].decode()}"} if "token" in connection else {}
    tls = ssl.create_default_context(cadata=connection["ca.crt"].decode()) if "ca.crt" in connection else None
    if tls:
        # As Pulsar's clients do: any certificate in ca.crt is an anchor, whatever its profile.
        tls.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    async with (
        aiohttp.ClientSession(timeout=TIMEOUT) as session,
        session.get(
            url, headers=headers, ssl=tls or True, server_hostname=service.host if tls else None, allow_redirects=False
        ) as response,
    ):
        return Verdict(response.status == HTTPStatus.OK, f"the broker's health check answered {response.status}")


async def can_publish(connection: dict[str, bytes], ip: str | None = None) -> Verdict:
    """Through the Service, or at one pod's address. A broker that is just stopping is no verdict on the others."""
    for _ in range(TRIES):
        try:
            verdict = await _health(connection, ip)
        except aiohttp.ConnectionTimeoutError:
            verdict = Verdict(
                False, "no connection; any NetworkPolicy on brokers must admit the operator to their web port"
            )
        except (aiohttp.ClientError, OSError, ValueError, KeyError) as error:
            verdict = Verdict(False, f"the broker's health check failed with {type(error).__name__}")
        if verdict.passed:
            break
        await asyncio.sleep(0.3)
    return verdict
