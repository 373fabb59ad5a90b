"""What `run` says while it catches up, and once it has."""

import logging
import time
from collections.abc import Callable

from otel_overthink.collector.engine import Engine

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 2


class StartupReport:
    def __init__(self, engine: Engine, on_ready: Callable[[], None]) -> None:
        self._engine = engine
        self._on_ready = [on_ready]
        self._next = time.monotonic() + 0.5

    def also_when_ready(self, function: Callable[[], None]) -> None:
        self._on_ready.append(function)

    def update(self) -> None:
        health, follower = self._engine.health, self._engine.follower
        if not self._on_ready or not follower:
            return
        if health.ready:
            counts = {agent: sum(source.files.values()) for agent, source in health.sources.items()}
            if found := [f"{agent} ({n:,} log{'s' * (n > 1)})" for agent, n in counts.items() if n]:
                log.info("ready; following %s", ", ".join(found))
            else:
                log.info("ready; no logs yet. New ones are picked up as they appear; `sources` shows where it looks")
            while self._on_ready:
                self._on_ready.pop()()
        elif time.monotonic() > self._next:
            self._next = time.monotonic() + PROGRESS_SECONDS
            log.info(
                "reading history: %s MB read, %s logs to go", f"{health.read_bytes // 10**6:,}", len(follower.queue)
            )
