"""A bookie's HTTP port."""

import json
from collections import defaultdict

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from pulsar_operator.api.ledgers import DiskUse
from pulsar_operator.api.names import HTTP_PORT
from pulsar_operator.api.stats import BookieSample, Requests

TIMEOUT = aiohttp.ClientTimeout(total=4)
_ADD, _READ = "bookkeeper_server_ADD_ENTRY", "bookkeeper_server_READ_ENTRY"
_SERIES = tuple(f"{kind}_{name}" for kind in (_ADD, _READ) for name in ("count", "sum", "IN_PROGRESS", "BLOCKED"))


class BookieError(Exception):
    pass


def sample_of(text: str) -> BookieSample:
    """A series is absent until its first use, and there is one for each thread."""
    totals: dict[str, float] = defaultdict(float)
    wanted = "\n".join(line for line in text.splitlines() if line.startswith(_SERIES))
    for family in text_string_to_metric_families(wanted):
        for sample in family.samples:
            totals[sample.name] += sample.value
    adds, reads = (
        Requests(totals[f"{kind}_count"], totals[f"{kind}_sum"], totals[f"{kind}_IN_PROGRESS"])
        for kind in (_ADD, _READ)
    )
    return BookieSample(adds, reads, totals[f"{_ADD}_BLOCKED"] > 0)


async def _call(method: str, ip: str, path: str, body: object = None) -> str:
    url = URL.build(scheme="http", host=ip, port=HTTP_PORT, path=path)
    try:
        async with aiohttp.request(
            method, url, json=body, timeout=TIMEOUT, allow_redirects=False, raise_for_status=True
        ) as answer:
            return await answer.text()
    except (aiohttp.ClientError, OSError) as error:
        raise BookieError(f"the bookie at {ip} did not answer {path}: {type(error).__name__}") from None


async def sample(ip: str) -> BookieSample | None:
    """Its own view of its requests. A broker's would include the time that it waited for its CPU."""
    try:
        return sample_of(await _call("GET", ip, "/metrics"))
    except (BookieError, ValueError):
        return None


async def disk_use(ip: str) -> DiskUse | None:
    try:
        info = json.loads(await _call("GET", ip, "/api/v1/bookie/info"))
        return DiskUse(info["totalSpace"] - info["freeSpace"], info["totalSpace"])
    except (BookieError, ValueError, KeyError):
        return None


async def set_read_only(ip: str, read_only: bool) -> None:
    await _call("PUT", ip, "/api/v1/bookie/state/readonly", {"readOnly": read_only})
