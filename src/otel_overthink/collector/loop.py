"""Drives the collector in real time, from file events and regular polling, until told to stop."""

import os
import queue
import time
from collections.abc import Callable

from otel_overthink.collector.collector import Collector
from otel_overthink.tail.events import FileEvents

IDLE_SECONDS = 0.34
BUSY_SECONDS = 0.02  # file events come only a few times a second
POLL_SECONDS = 1.0


class Loop:
    def __init__(self, collector: Collector, after_poll: Callable[[], None]) -> None:
        self._collector, self._after_poll = collector, after_poll
        # A SimpleQueue may be used from a signal handler.
        self._hints: queue.SimpleQueue[set[str]] = queue.SimpleQueue()
        self._stopping = False

    def stop(self, *_: object) -> None:
        self._stopping = True
        self._hints.put(set())

    def run(self) -> None:
        events = FileEvents(self._hints.put)
        busy, poll_at, was_ready = True, 0.0, False
        try:
            while not self._stopping:
                hints = self._gather(0 if busy else self._patience())
                if polling := time.monotonic() >= poll_at:
                    poll_at = time.monotonic() + POLL_SECONDS
                if follower := self._collector.follower:
                    follower.tree.hint(hints)
                    if polling:
                        follower.tree.poll()
                    else:
                        follower.tree.poll_busy()
                busy = self._collector.step(tidy=polling or busy)
                if (polling or self._collector.health.ready > was_ready) and (follower := self._collector.follower):
                    was_ready = self._collector.health.ready
                    events.watch({root.path for root in follower.tree.present if os.path.isdir(root.path)})
                    self._after_poll()
        finally:
            events.close()

    def _patience(self) -> float:
        follower = self._collector.follower
        return BUSY_SECONDS if follower and follower.tree.busy else IDLE_SECONDS

    def _gather(self, seconds: float) -> set[str]:
        hints: set[str] = set()
        try:
            hints |= self._hints.get(timeout=seconds)
            while True:
                hints |= self._hints.get_nowait()
        except queue.Empty:
            return hints
