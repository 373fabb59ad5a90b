"""Drives the engine in real time, from file events and a regular sweep, until told to stop."""

import os
import queue
import time
from collections.abc import Callable

from otel_overthink.collector.engine import Engine
from otel_overthink.tail.events import FileEvents

GLANCE_SECONDS = 0.34
BUSY_GLANCE_SECONDS = 0.02  # file events come only a few times a second
SWEEP_SECONDS = 1.0


class Loop:
    def __init__(self, engine: Engine, after_sweep: Callable[[], None]) -> None:
        self._engine, self._after_sweep = engine, after_sweep
        # A SimpleQueue may be used from a signal handler.
        self._hints: queue.SimpleQueue[set[str]] = queue.SimpleQueue()
        self._stopping = False

    def stop(self, *_: object) -> None:
        self._stopping = True
        self._hints.put(set())

    def run(self) -> None:
        events = FileEvents(self._hints.put)
        busy, sweep_at, was_ready = True, 0.0, False
        try:
            while not self._stopping:
                hints = self._gather(0 if busy else self._patience())
                if sweeping := time.monotonic() >= sweep_at:
                    sweep_at = time.monotonic() + SWEEP_SECONDS
                if follower := self._engine.follower:
                    follower.tree.hint(hints)
                    if sweeping:
                        follower.tree.sweep()
                    else:
                        follower.tree.glance()
                busy = self._engine.step(tidy=sweeping or busy)
                if (sweeping or self._engine.health.ready > was_ready) and (follower := self._engine.follower):
                    was_ready = self._engine.health.ready
                    events.watch({root.path for root in follower.tree.present if os.path.isdir(root.path)})
                    self._after_sweep()
        finally:
            events.close()

    def _patience(self) -> float:
        follower = self._engine.follower
        return BUSY_GLANCE_SECONDS if follower and follower.tree.busy else GLANCE_SECONDS

    def _gather(self, seconds: float) -> set[str]:
        hints: set[str] = set()
        try:
            hints |= self._hints.get(timeout=seconds)
            while True:
                hints |= self._hints.get_nowait()
        except queue.Empty:
            return hints
