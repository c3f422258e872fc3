"""An endless watch for the rig's stand-in controllers."""

import json
import subprocess
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]


def events(kind: str) -> Iterator[tuple[str, Object]]:
    command = ["kubectl", "get", kind, "-A", "--watch", "--output-watch-events", "-o", "jsonpath={@}{'\\n'}"]
    while True:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
            for event in map(json.loads, watch.stdout or ()):
                yield event["type"], event["object"]
