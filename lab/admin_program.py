"""Runs in the client pod: admin calls as fast as they go, on connections that stay open."""

import http.client
import json
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from lab.client_program import Connection, answer

THREADS = 32
KEPT = {
    "inactiveTopicDeleteMode": "delete_when_no_subscriptions",
    "maxInactiveDurationSeconds": 60,
    "deleteWhileInactive": False,
}


class Admin(threading.local):
    """It stays with the broker that it was last sent to."""

    def __init__(self, connection: Connection, context: ssl.SSLContext) -> None:
        self._host, self._context = urlsplit(connection["webServiceUrl"]).netloc, context
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {connection['token']}"}
        self._open: dict[str, http.client.HTTPSConnection] = {}

    def call(self, method: str, path: str, body: Any = None, allowed: int = 0) -> bytes:
        if self._host not in self._open:
            self._open[self._host] = http.client.HTTPSConnection(self._host, timeout=60, context=self._context)
        line = self._open[self._host]
        try:
            line.request(method, f"/admin/v2/{path}", body and json.dumps(body).encode(), self._headers)
            text = (response := line.getresponse()).read()
        except (http.client.RemoteDisconnected, ssl.SSLEOFError, BrokenPipeError):
            # A broker closes an idle connection.
            del self._open[self._host]
            return self.call(method, path, body, allowed)
        if response.status == 307:
            self._host, onward = urlsplit(response.headers["Location"]).netloc, response.headers["Location"]
            return self.call(method, onward.partition("/admin/v2/")[2], body, allowed)
        if response.status >= 300 and response.status != allowed:
            raise RuntimeError(f"{path}: {response.status} {text[:300]!r}")
        return text


def _admin(connection: Connection) -> Admin:
    return Admin(connection, ssl.create_default_context(cadata=connection["ca.crt"]))


def create_topics(connection: Connection, namespace: str, count: int) -> float:
    """With the calls that a PulsarTopic with a TTL and a subscription takes. Returns the seconds."""
    admin, start = _admin(connection), time.monotonic()

    def create(number: int) -> None:
        topic = f"persistent/{namespace}/topic-{number}"
        admin.call("GET", f"{topic}/partitions", allowed=404)
        admin.call("PUT", topic)
        admin.call("POST", f"{topic}/inactiveTopicPolicies", KEPT)
        admin.call("POST", f"{topic}/messageTTL?messageTTL=3600")
        admin.call("PUT", f"{topic}/subscription/s", {"ledgerId": -1, "entryId": -1})

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(create, range(count)))
    return time.monotonic() - start


def await_value(connection: Connection, path: str, value: Any) -> float:
    """Returns when it was first seen, by the wall clock."""
    admin, end = _admin(connection), time.monotonic() + 60
    while json.loads(admin.call("GET", path) or "null") != value:
        if time.monotonic() > end:
            raise TimeoutError(path)
        time.sleep(0.02)
    return time.time()


if __name__ == "__main__":
    answer(globals())
