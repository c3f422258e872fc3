"""Steers traffic_program.py in the client pod."""

import json
import subprocess
from typing import Any, Self

from lab.client import ClientPod
from lab.kubectl import CommandError, until


class Traffic:
    def __init__(self, client: ClientPod, connection: dict[str, str], topics: list[str], **options: Any) -> None:
        command = client.command("traffic_program")
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask(connection=connection, topics=topics, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate("\n", timeout=30)

    def ask(self, **request: Any) -> dict[str, float]:
        """Takes `rate`, for all topics together, `restart_counts` and `read_back`. Returns the counts so far."""
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise CommandError("the traffic program has ended")
        return dict(json.loads(answer))

    def finish(self, seconds: float = 120) -> dict[str, float]:
        """Stop publishing, and wait until every acknowledged message has been received."""

        def drained() -> dict[str, float] | None:
            counts = self.ask(rate=0)
            return None if counts["backlog"] or counts["unanswered"] else counts

        return until(drained, "every acknowledged message to be received", seconds)
