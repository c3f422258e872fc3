"""Starts a proxy once it can reach a broker, so that one which cannot never takes the place of one that can."""

import os
import socket
import time
from contextlib import suppress

from .common import POLL_SECONDS, any_address, begin, launch, say, write_conf


def await_broker() -> None:
    say(f"waiting for {os.environ['BROKERS']}")
    host, _, port = os.environ["BROKERS"].rpartition(":")
    while True:
        with suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
            return
        time.sleep(5 * POLL_SECONDS)


def main() -> None:
    begin()
    write_conf("proxy.conf", {"bindAddress": any_address(), "advertisedAddress": os.environ["POD_NAME"]})
    await_broker()
    launch("proxy")


if __name__ == "__main__":
    main()
