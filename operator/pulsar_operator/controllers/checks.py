"""Checks that take too long for a pass. They run in the background, and ask for another pass when they are done."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass

from pulsar_operator.api.observation import Verdict
from pulsar_operator.controllers.cluster_log import ClusterLog

log = ClusterLog(__name__)


@dataclass
class _Check:
    inputs: Hashable
    task: asyncio.Task[None] | None = None
    verdict: Verdict | None = None
    expires: float = 0


class Checks:
    """The checks of one cluster."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._checks: dict[str, _Check] = {}
        self._asked: set[str] = set()

    def verdict(
        self, name: str, inputs: Hashable, run: Callable[[], Awaitable[Verdict]], keep_passed: float, keep_failed: float
    ) -> Verdict | None:
        """The latest verdict for these inputs, if any. It is renewed after the given seconds."""
        self._asked.add(name)
        check = self._checks.setdefault(name, _Check(inputs))
        if check.inputs != inputs:
            check.inputs, check.verdict, check.expires = inputs, None, 0

        async def renew() -> None:
            try:
                verdict = await run()
            except Exception as error:
                log.warning("the check %s failed: %r", name, error)
                verdict = Verdict(False, type(error).__name__)
            check.task, is_news = None, check.inputs != inputs or check.verdict != verdict
            if check.inputs == inputs:
                check.verdict, check.expires = (
                    verdict,
                    time.monotonic() + (keep_passed if verdict.passed else keep_failed),
                )
            if is_news:
                self._wake()

        if not check.task and time.monotonic() >= check.expires:
            check.task = asyncio.create_task(renew())
        return check.verdict

    def forget_unasked(self) -> None:
        """Drop every check that nobody has asked for since the last call."""
        for name in self._checks.keys() - self._asked:
            if task := self._checks.pop(name).task:
                task.cancel()
        self._asked = set()
