"""Starts a ZooKeeper server. One without its data must never vote, or it could elect a leader that lacks writes."""

import os
import time
from pathlib import Path

from .common import POLL_SECONDS, VOLUMES, begin, give_up, launch, say, serving_zookeeper, write_conf

PATIENCE_SECONDS = 20


def has_data(data: Path, log: Path) -> bool:
    """A snapshot whose log volume was lost would start without complaint, and out of date."""
    return any(data.glob("version-2/snapshot.*")) and (log / "myid").exists()


def remnants(data: Path, log: Path) -> list[Path]:
    return [directory for directory in {data, log} if any(directory.glob("version-2/*"))]


def await_quorum(pod: str) -> None:
    say("the disks are empty: waiting for a quorum to copy from")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not serving_zookeeper():
        if time.monotonic() > deadline:
            give_up("EmptyDisk", pod, "its data is gone, and no quorum is there to copy it from")
        time.sleep(5 * POLL_SECONDS)


def prepare(data: Path, log: Path, pod: str, bootstrap: bool) -> None:
    my_id = str(int(pod.rpartition("-")[2]) + 1)
    if has_data(data, log):
        if {(directory / "myid").read_text().strip() for directory in (data, log)} != {my_id}:
            give_up("ForeignData", pod, "its volumes belong to another ZooKeeper server; bind each to its own claim")
        return
    first_start = bootstrap and not remnants(data, log)
    if not first_start:
        await_quorum(pod)
    for directory in remnants(data, log):
        directory.rename(f"{directory}.set-aside-{time.time_ns()}")
    for directory in (data, log):
        directory.mkdir(exist_ok=True)
        with (directory / "myid").open("w") as file:
            file.write(my_id)
            file.flush()
            os.fsync(file)
    if first_start:
        (log / "initialize").touch()
    else:
        (log / "initialize").unlink(missing_ok=True)


def main() -> None:
    begin()
    data, log = (VOLUMES / disk / "zookeeper" for disk in ("data", os.environ["DISKS"].split(",")[-1]))
    prepare(data, log, os.environ["POD_NAME"], os.environ.get("BOOTSTRAP") == "true")
    write_conf("zookeeper.conf", {"dataDir": str(data), "dataLogDir": str(log)})
    launch("zookeeper")


if __name__ == "__main__":
    main()
