"""What the start of every Pulsar process shares: its conf file, the wait for metadata, and the launch."""

import json
import logging
import os
import re
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")
HERE = Path(__file__).parent
SCRATCH = Path("/tmp/pulsar")
VOLUMES = Path("/volumes")
TERMINATION_LOG = Path("/dev/termination-log")
POLL_SECONDS = 0.2
OWN_ZNODES = "/pulsar-operator"
BACKUP, RESTORED = f"{OWN_ZNODES}/backup", f"{OWN_ZNODES}/restored"
# The launcher prefers these to the PULSAR_ variables that hold the derived sizes.
BOOKIE_OVERRIDES = ("BOOKIE_MEM", "BOOKIE_GC", "BOOKIE_EXTRA_OPTS")


def begin() -> None:
    # Process 1 ignores any signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
    # A JVM that crashed has left its unpacked native libraries behind.
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir()


def say(message: str) -> None:
    print(f"pulsar-operator: {message}", flush=True)


def give_up(reason: str, subject: str, message: str) -> NoReturn:
    """The operator reads the termination message, and acts on it or shows it in the conditions."""
    report = f"pulsar-operator {reason} {subject}: {message}"
    TERMINATION_LOG.write_text(report)
    sys.exit(report)


def merged(stock: str, ours: str) -> str:
    """BookKeeper takes the first of two lines with one key, so the stock line has to go."""

    def key(line: str) -> str:
        return re.split(r"[=:\s]", line.strip(), maxsplit=1)[0]

    replaced = {key(line) for line in ours.splitlines()}
    kept = [line for line in stock.splitlines() if key(line) not in replaced and not line.lstrip().startswith("#")]
    return "\n".join([*filter(str.strip, kept), *ours.splitlines(), ""])


def write_conf(name: str, own_keys: dict[str, str], directory: Path = SCRATCH, forced: str = "") -> None:
    """The image's file comes first: it names classes that change between releases. Then `own_keys`, then `config`."""
    ours = merged("".join(f"{key}={value}\n" for key, value in own_keys.items()), (HERE / name).read_text())
    ours = merged(ours, forced)
    write_durably(directory / name, merged(Path("/pulsar/conf", name).read_text("latin-1"), ours))


def write_durably(path: Path, text: str) -> None:
    with path.with_suffix(".new").open("w", encoding="latin-1") as file:
        file.write(text)
        file.flush()
        os.fsync(file)
    path.with_suffix(".new").replace(path)


def uses_ipv6() -> bool:
    return ":" in os.environ["POD_IP"]


def any_address() -> str:
    return "[::]" if uses_ipv6() else "0.0.0.0"


def serving_zookeeper() -> str | None:
    """A server that is part of a quorum."""
    for server in os.environ["ZOOKEEPER_SERVERS"].split(","):
        host, _, port = server.rpartition(":")
        with suppress(OSError), socket.create_connection((host, int(port)), timeout=1) as connection:
            connection.sendall(b"srvr")
            if b"Mode: " in connection.makefile("rb").read():
                return server
    return None


def ask_zookeeper(read: Callable[[Any], T]) -> T | None:
    """What `read` makes of a session, or None if that failed."""
    from kazoo.client import KazooClient
    from kazoo.exceptions import KazooException
    from kazoo.handlers.threading import KazooTimeoutError

    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    # kazoo alone would sit out its whole timeout when no name resolves yet.
    if not (server := serving_zookeeper()):
        return None
    client = KazooClient(server, connection_retry={"max_tries": 0})
    try:
        client.start(5)
        return read(client)
    except (KazooException, KazooTimeoutError):
        return None
    finally:
        client.stop()
        client.close()


def read_document(client: Any, path: str) -> dict[str, Any]:
    return dict(json.loads((client.exists(path) and client.get(path)[0]) or "{}"))


def await_metadata(read: Callable[[Any, str], T]) -> T:
    """Wait for the cluster's metadata, and return what `read` makes of a ZooKeeper session and the instance id."""
    say("waiting for ZooKeeper and the cluster's metadata")
    while not (found := ask_zookeeper(lambda client: [read(client, client.get("/ledgers/INSTANCEID")[0].decode())])):
        time.sleep(2 * POLL_SECONDS)
    return found[0]


def launch(*command: str, launcher: str = "/pulsar/bin/pulsar") -> NoReturn:
    for name in BOOKIE_OVERRIDES:
        os.environ.pop(name, None)
    if uses_ipv6():
        os.environ["PULSAR_EXTRA_OPTS"] += " -Djava.net.preferIPv4Stack=false -Djava.net.preferIPv6Addresses=true"
    os.execv(launcher, [launcher, *command])
