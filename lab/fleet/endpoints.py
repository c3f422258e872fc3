"""The ports of all simulated pods. Each pod has an address of its own on the loopback network."""

import asyncio
import ssl
from collections import defaultdict
from contextlib import closing
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from aiohttp import web

from lab.fleet.zookeeper import Tree, converse
from pulsar_operator.api.names import HTTP_PORT, ZOOKEEPER_PORT, broker_endpoints

FIRST_ADDRESS = IPv4Address("127.1.0.0")
ADDRESSES_PER_CLUSTER = 16
LEADER = 1
# A real page has some 1,500 lines, of which the operator reads these.
_READ = [
    *(
        f'bookkeeper_server_{kind}_ENTRY_{figure}{{success="{success}"}}'
        for kind in ("ADD", "READ")
        for figure in ("count", "sum")
        for success in ("true", "false")
    ),
    *(f"bookkeeper_server_{kind}_ENTRY_{figure}" for kind in ("ADD", "READ") for figure in ("IN_PROGRESS", "BLOCKED")),
    *("bookie_WRITE_BYTES", "bookie_throttled_write_requests", "bookie_ledger_dir__volumes_ledgers_usage"),
    *(f"bookie_journal_JOURNAL_MEMORY_{figure}" for figure in ("USED", "MAX")),
    *(f"jvm_memory_direct_bytes_{figure}" for figure in ("used", "max")),
]
_UNREAD = [f'bookkeeper_server_SOME_OTHER_REQUEST_{n}{{success="true",quantile="0.5"}}' for n in range(1500)]
METRICS = "".join(f"{series} 0\n" for series in (*_READ, *_UNREAD)).encode()


def address(cluster: int, pod: int) -> str:
    return str(FIRST_ADDRESS + ADDRESSES_PER_CLUSTER * cluster + pod)


def _pod_at(transport: Any) -> tuple[int, int]:
    return divmod(int(IPv4Address(transport.get_extra_info("sockname")[0])) - int(FIRST_ADDRESS), ADDRESSES_PER_CLUSTER)


class Endpoints:
    def __init__(self, scratch: Path) -> None:
        self.trees: dict[int, Tree] = defaultdict(Tree)
        self.silent: set[int] = set()
        """Clusters whose ports take a connection and never answer."""
        self._scratch = scratch
        self._certificates: dict[str | None, ssl.SSLContext] = {}

    def present(self, host: str, secret: dict[str, bytes]) -> None:
        (file := self._scratch / "pair.pem").write_bytes(secret["tls.crt"] + secret["tls.key"])
        self._certificates[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._certificates[host].load_cert_chain(file)

    async def _zookeeper(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        cluster, pod = _pod_at(writer)
        with closing(writer):
            await (
                reader.read()
                if cluster in self.silent
                else converse(self.trees[cluster], pod == LEADER, reader, writer)
            )

    async def _http(self, request: web.BaseRequest) -> web.Response:
        if _pod_at(request.transport)[0] in self.silent:
            await asyncio.sleep(60)
        if request.path.endswith("/ownedNamespaces") or request.path.endswith("/topics"):
            return web.json_response({})
        if request.path.endswith("/brokers"):
            return web.json_response([f"{request.host.partition(':')[0].replace('.', '-')}.simulated"])
        return web.Response(body=METRICS) if request.path == "/metrics" else web.json_response([])

    async def start(self) -> None:
        def choose(connection: ssl.SSLObject, host: str | None, _: object) -> None:
            connection.context = self._certificates[host]

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.sni_callback = choose
        loop, http = asyncio.get_running_loop(), web.Server(self._http, access_log=None)
        await asyncio.start_server(self._zookeeper, "0.0.0.0", ZOOKEEPER_PORT, backlog=1000)
        await loop.create_server(http, "0.0.0.0", HTTP_PORT, backlog=1000)
        await loop.create_server(http, "0.0.0.0", broker_endpoints(tls=True)[1].port, ssl=tls, backlog=1000)
