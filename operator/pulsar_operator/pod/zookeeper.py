"""Starts a ZooKeeper server. One without its data must never vote, or it could elect a leader that lacks writes."""

import os
import re
import shutil
import time
from pathlib import Path

from .common import POLL_SECONDS, VOLUMES, ask_zookeeper, begin, give_up, launch, say, write_conf, write_durably

PATIENCE_SECONDS = 20
LEAST_FREE_BYTES = 8 << 20
# ZooKeeper rewrites this file when its voters change, so it lives with the data.
CONF = "zookeeper.conf"

Keys = dict[str, str]


def has_data(data: Path, log: Path) -> bool:
    """A snapshot whose log volume was lost would start without complaint, and out of date."""
    return any(data.glob("version-2/snapshot.*")) and (log / "myid").exists()


def remnants(data: Path, log: Path) -> list[Path]:
    return [directory for directory in {data, log} if any(directory.glob("version-2/*"))]


def servers_in(text: str) -> Keys:
    return dict(re.findall(r"^(server\.\d+)=(.*)", text, re.MULTILINE))


def server(ordinal: int, role: str) -> Keys:
    host = os.environ["ZOOKEEPER_SERVERS"].split(",")[ordinal].rpartition(":")[0]
    return {f"server.{ordinal + 1}": f"{host}:2888:3888:{role}"}


def stored_voters(data: Path, ordinal: int) -> Keys:
    """Nothing if they leave this server out, since it could not start with them."""
    text = (data / CONF).read_text("latin-1") if (data / CONF).exists() else ""
    pointer = re.search(r"^dynamicConfigFile=(.*)", text, re.MULTILINE)
    servers = servers_in(Path(pointer[1]).read_text() if pointer else text)
    if f"server.{ordinal + 1}" not in servers:
        return {}
    return {"dynamicConfigFile": pointer[1]} if pointer else servers


def await_voters(pod: str, ordinal: int, reason: str) -> Keys:
    """A server that is not among them follows without a vote, until the operator adds it."""
    say("waiting for a quorum to join")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (voters := ask_zookeeper(lambda client: client.get("/zookeeper/config")[0].decode())):
        if time.monotonic() > deadline:
            give_up(reason, pod, "it cannot start from its own disks, and no quorum is there to copy from")
        time.sleep(5 * POLL_SECONDS)
    return server(ordinal, "observer") | servers_in(voters)


def prepare(data: Path, log: Path, pod: str, first_voters: int) -> Keys:
    """Returns the conf keys that name the voters. `first_voters` is 0 once anything has been stored."""
    ordinal = int(pod.rpartition("-")[2])
    if has_data(data, log):
        if {(directory / "myid").read_text().strip() for directory in (data, log)} != {str(ordinal + 1)}:
            give_up("ForeignData", pod, "its volumes belong to another ZooKeeper server; bind each to its own claim")
        return stored_voters(data, ordinal) or await_voters(pod, ordinal, "NotAVoter")
    first_start = ordinal < first_voters and not remnants(data, log)
    if first_start:
        voters = {key: line for n in range(first_voters) for key, line in server(n, "participant").items()}
    else:
        voters = await_voters(pod, ordinal, "HalfEmpty" if remnants(data, log) else "EmptyDisk")
    for directory in remnants(data, log):
        directory.rename(f"{directory}.set-aside-{time.time_ns()}")
    for directory in (data, log):
        directory.mkdir(exist_ok=True)
        write_durably(directory / "myid", str(ordinal + 1))
    if first_start:
        (log / "initialize").touch()
    else:
        (log / "initialize").unlink(missing_ok=True)
    return voters


def main() -> None:
    begin()
    pod, disks = os.environ["POD_NAME"], ("data", os.environ["DISKS"].split(",")[-1])
    for disk in disks:
        if shutil.disk_usage(VOLUMES / disk).free < LEAST_FREE_BYTES:
            give_up("DiskFull", pod, f"its disk is full; if the others' are too, raise spec.zookeeper.{disk}.size")
    data, log = (VOLUMES / disk / "zookeeper" for disk in disks)
    voters = prepare(data, log, pod, int(os.environ.get("FIRST_VOTERS", 0)))
    write_conf(CONF, voters | {"dataDir": str(data), "dataLogDir": str(log)}, data)
    os.environ["PULSAR_ZK_CONF"] = str(data / CONF)
    launch("zookeeper")


if __name__ == "__main__":
    main()
