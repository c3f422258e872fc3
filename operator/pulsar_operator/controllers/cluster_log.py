"""A log whose lines name the cluster. Background work inherits the name from the pass that started it."""

import logging
from collections.abc import MutableMapping
from contextvars import ContextVar
from typing import Any

CLUSTER = ContextVar("cluster", default="")


class ClusterLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def process(self, msg: str, kwargs: MutableMapping[str, Any]) -> tuple[str, MutableMapping[str, Any]]:
        return f"{CLUSTER.get()}: {msg}", kwargs
