"""As much of ZooKeeper's protocol as the operator speaks."""

import asyncio
import struct
import time
from contextlib import suppress
from pathlib import PurePosixPath

from kazoo.protocol import serialization as wire

CREATE, EXISTS, GET, SET, CHILDREN, MULTI, CLOSE = 1, 3, 4, 5, 8, 14, -11
NO_NODE = -101
# A real answer to `mntr` has some 700 lines.
FIGURES = "".join(f"zk_some_figure_{n}\t{n}.0\n" for n in range(700))


class Tree:
    def __init__(self) -> None:
        self.nodes: dict[str, tuple[bytes, int, int]] = {}
        """Data, version, and the transaction that wrote it."""
        self.changed = asyncio.Event()
        self._children: dict[str, set[str]] = {}
        self._zxid = 0
        self.put("/zookeeper/config", b":participant\n" * 3 + b"version=1")

    def put(self, path: str, data: bytes = b"") -> None:
        self._zxid += 1
        self.nodes[path] = data, self.nodes.get(path, (b"", -1))[1] + 1, self._zxid
        self._children.setdefault(str(PurePosixPath(path).parent), set()).add(PurePosixPath(path).name)
        self.changed.set()

    def _stat(self, path: str) -> bytes:
        data, version, zxid = self.nodes[path]
        return bytes(wire.stat_struct.pack(zxid, zxid, 0, 0, version, 0, 0, 0, len(data), 0, 0))

    def _create_all(self, request: bytes) -> bytes:
        results, offset = b"", 0
        while wire.multiheader_struct.unpack_from(request, offset)[0] == CREATE:
            path, offset = wire.read_string(request, offset + wire.multiheader_struct.size)
            data, offset = wire.read_buffer(request, offset)
            offset = wire.read_acl(request, offset + 4)[1] + 4
            self.put(path, data or b"")
            results += wire.multiheader_struct.pack(CREATE, False, 0) + wire.write_string(path)
        return bytes(results + wire.multiheader_struct.pack(-1, True, -1))

    def answer(self, kind: int, request: bytes) -> tuple[int, bytes]:
        if kind == MULTI:
            return 0, self._create_all(request)
        if kind not in (EXISTS, GET, SET, CHILDREN):
            return 0, b""
        path, offset = wire.read_string(request, 0)
        if path not in self.nodes:
            return NO_NODE, b""
        if kind == CHILDREN:
            names = self._children.get(path, set())
            return 0, struct.pack(">i", len(names)) + b"".join(map(wire.write_string, names))
        if kind == SET:
            self.put(path, wire.read_buffer(request, offset)[0])
        return 0, (wire.write_buffer(self.nodes[path][0]) if kind == GET else b"") + self._stat(path)


async def converse(tree: Tree, is_leader: bool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    def send(frame: bytes) -> None:
        writer.write(struct.pack(">i", len(frame)) + frame)

    with suppress(EOFError, OSError):
        if (start := await reader.readexactly(4)) == b"mntr":
            state = "leader\nzk_synced_followers\t2" if is_leader else "follower"
            writer.write(f"zk_version\tsimulated\nzk_server_state\t{state}\n{FIGURES}".encode())
            return
        await reader.readexactly(int.from_bytes(start))
        send(struct.pack(">iiq", 0, 10_000, time.time_ns()) + wire.write_buffer(bytes(16)) + b"\0")
        kind = 0
        while kind != CLOSE:
            request = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
            xid, kind = struct.unpack_from(">ii", request)
            error, body = tree.answer(kind, request[8:])
            send(struct.pack(">iqi", xid, 1, error) + body)
