"""One round of the collector's work on the store: read, settle, prune, and recover from a failing store."""

import logging
import time
from collections.abc import Callable, Sequence

from otel_overthink.collector.follower import Follower
from otel_overthink.core.metrics import block_edges
from otel_overthink.export.snapshot import Health, Snapshot, take_snapshot
from otel_overthink.sources.roots import Root
from otel_overthink.store import deliveries
from otel_overthink.store.database import Store, StoreError
from otel_overthink.store.prune import prune
from otel_overthink.store.settle import settle
from otel_overthink.store.terms import Terms
from otel_overthink.store.totals import use_edges

log = logging.getLogger(__name__)
FIRST_PRUNE_SECONDS = 60
PRUNE_EVERY_SECONDS = 3600
RETRY_STORE_SECONDS = 2


class Engine:
    def __init__(
        self, store: Store, terms: Terms, roots: Sequence[Root], *, clock: Callable[[], float] = time.time
    ) -> None:
        self.store, self.terms, self.clock = store, terms, clock
        self.health = Health()
        self.follower: Follower | None = None
        self._roots = roots
        self._started = clock()
        self._prune_at = time.monotonic() + FIRST_PRUNE_SECONDS
        self._retry_at = 0.0
        self._complaint = ""

    def close(self) -> None:
        if self.follower:
            self.follower.close()
        self.follower = None

    def snapshot(self) -> Snapshot:
        return take_snapshot(self.store, self.terms.config, self.health, self.clock())

    def step(self, *, tidy: bool = True) -> bool:
        """Returns whether more work is waiting. With `tidy`, it also does what has merely become due."""
        if time.monotonic() < self._retry_at:
            return False
        try:
            if self.store.damaged:
                self._rebuild()
            busy = self._work(self.follower or self._begin(), tidy)
        except StoreError as error:
            if str(error) != self._complaint and not self.store.damaged:
                log.warning("cannot use the store (%s); nothing is lost while the logs stay on disk", error)
            self._complaint = str(error)
            self._retry_at = time.monotonic() + RETRY_STORE_SECONDS
            self.close()
            return False
        if self._complaint and self.store.writable:
            log.warning("the store works again")
            self._complaint = ""
        return busy

    def _rebuild(self) -> None:
        self.close()
        self.health = Health()
        self._started = self.clock()
        self.store.rebuild()

    def _begin(self) -> Follower:
        with self.store.write() as db:
            use_edges(db, block_edges(self.terms.config.rules))
            deliveries.forget_other_targets(db, self.terms.targets)
        self.follower = Follower(self.store, self.terms, self._roots, self._started)
        return self.follower

    def _work(self, follower: Follower, tidy: bool) -> bool:
        read_before = follower.read_bytes
        follower.step(self.clock())
        busy = bool(follower.queue)
        # A turn that is only half read would look abandoned, so settling waits for the backlog.
        if not busy and (tidy or follower.catching_up):
            with self.store.write() as db:
                busy = settle(db, self.terms, self.clock())
                if not busy and time.monotonic() > self._prune_at:
                    busy = prune(db, self.terms.config, self.clock())
                    self._prune_at += 0 if busy else PRUNE_EVERY_SECONDS
            follower.catching_up = follower.catching_up and busy
        if tidy or read_before != follower.read_bytes or not self.health.ready:
            self.health = Health(
                self.health.ready or not follower.catching_up,
                self.health.read_bytes + follower.read_bytes - read_before,
                dict(follower.health.sources(follower.tree, self.clock())),
            )
        return busy
