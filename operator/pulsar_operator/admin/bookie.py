"""A bookie's HTTP port."""

import json
import math
import re
from collections import defaultdict

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from pulsar_operator.api.ledgers import DiskUse
from pulsar_operator.api.names import HTTP_PORT
from pulsar_operator.api.stats import BookieSample, Requests

TIMEOUT = aiohttp.ClientTimeout(total=4)
_ADD, _READ = "bookkeeper_server_ADD_ENTRY", "bookkeeper_server_READ_ENTRY"
_COMPACTION = "/api/v1/bookie/gc/suspend_compaction"
# Of some 1,500 lines. Parsing them all would cost twenty times as much.
_WANTED = re.compile(
    r"\n((?:bookkeeper_server_(?:ADD|READ)_ENTRY_(?:count|sum|IN_PROGRESS|BLOCKED)|jvm_memory_direct_bytes_\w+"
    r"|bookie_(?:WRITE_BYTES|throttled_write_requests|journal_JOURNAL_MEMORY_\w+|ledger_dir_\w+_usage"
    r'|journal_JOURNAL_SYNC(?={success="true",quantile="0.99")))[{ ].*)'
)


class BookieError(Exception):
    pass


def sample_of(text: str) -> BookieSample:
    """A series is absent until its first use, and there is one for each thread or disk."""
    values: dict[str, list[float]] = defaultdict(list)
    for family in text_string_to_metric_families("\n".join(_WANTED.findall(f"\n{text}"))):
        for sample in (sample for sample in family.samples if math.isfinite(sample.value)):
            values["disk" if sample.name.endswith("_usage") else sample.name].append(sample.value)

    def share(used: str, most: str) -> float:
        return max(values[used], default=0) / (max(values[most], default=0) or math.inf)

    adds, reads = (
        Requests(*(sum(values[f"{kind}_{name}"]) for name in ("count", "sum", "IN_PROGRESS"))) for kind in (_ADD, _READ)
    )
    return BookieSample(
        adds,
        reads,
        pushes_back=any(values[f"{_ADD}_BLOCKED"]),
        written=sum(values["bookie_WRITE_BYTES"]),
        cache_waits=sum(values["bookie_throttled_write_requests"]),
        journal_memory=share("bookie_journal_JOURNAL_MEMORY_USED", "bookie_journal_JOURNAL_MEMORY_MAX"),
        direct_memory=share("jvm_memory_direct_bytes_used", "jvm_memory_direct_bytes_max"),
        fullest_disk=max(values["disk"], default=0) / 100,
        sync_p99=max(values["bookie_journal_JOURNAL_SYNC"], default=0),
    )


async def _call(
    method: str,
    ip: str,
    path: str,
    body: object = None,
    port: int = HTTP_PORT,
    session: aiohttp.ClientSession | None = None,
) -> str:
    url = URL.build(scheme="http", host=ip, port=port, path=path)
    try:
        async with (session or aiohttp).request(
            method, url, json=body, timeout=TIMEOUT, allow_redirects=False, raise_for_status=True
        ) as answer:
            return await answer.text()
    except (aiohttp.ClientError, OSError) as error:
        raise BookieError(f"the bookie at {ip} did not answer {path}: {type(error).__name__}") from None


async def sample(ip: str, port: int = HTTP_PORT, session: aiohttp.ClientSession | None = None) -> BookieSample | None:
    """Its own view of its requests. A broker's would include the time that it waited for its CPU."""
    try:
        return sample_of(await _call("GET", ip, "/metrics", port=port, session=session))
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


async def is_compacting(ip: str) -> bool:
    """False if a person or a filling disk has suspended any of it."""
    return "true" not in await _call("GET", ip, _COMPACTION)


async def set_compacting(ip: str, compacts: bool) -> None:
    """A suspension lasts until the bookie restarts."""
    verb = "resume" if compacts else "suspend"
    await _call("PUT", ip, _COMPACTION.replace("suspend", verb), {f"{verb}Major": True, f"{verb}Minor": True})
