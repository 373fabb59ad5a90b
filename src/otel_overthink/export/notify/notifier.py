"""Delivers queued pings. Each target has a thread of its own, so a slow one delays nothing else."""

import logging
import threading
import time
from typing import NamedTuple, Protocol
from urllib.parse import quote

from otel_overthink.count.pings import Ping
from otel_overthink.count.rules import Urgency
from otel_overthink.names import undated
from otel_overthink.store import deliveries
from otel_overthink.store.database import Store, StoreError

log = logging.getLogger(__name__)
GIVE_UP_SECONDS = 6 * 3600
MAX_BACKOFF_SECONDS = 120
# Each service has its own markup for links and mentions, so these become their inert full-width twins.
_INERT = {ord(char): ord(char) + 0xFEE0 for char in "<>&[]@`*\\"}


class Message(NamedTuple):
    title: str
    body: str


def message_of(ping: Ping, page: str) -> Message:
    title = f"{ping.headline}{' (long session)' * (ping.urgency == Urgency.low)}: {undated(ping.model)}"
    return Message(title.translate(_INERT), f"{ping.text.translate(_INERT)}\n{link_of(ping, page)}")


def link_of(ping: Ping, page: str) -> str:
    session = ping.session
    return f"{page}/#/session/{session.agent}/{quote(session.id, safe='')}" if session.id else f"{page}/"


class Target(Protocol):
    """Where pings go. Neither name holds a secret, and the id is the same in every run."""

    id: str
    name: str
    min_urgency: Urgency  # unless the config sets one

    def send(self, ping: Ping) -> bool: ...


class Notifier:
    """Empties one target's queue."""

    def __init__(self, store: Store, target: Target) -> None:
        self._store, self._target = store, target
        self._wake = threading.Event()
        self._busy = threading.Lock()
        self._unrecorded: set[int] = set()  # sent, while the store could not be written

    def start(self) -> None:
        threading.Thread(target=self._run, name="notify", daemon=True).start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, deadline: float) -> None:
        """Let a delivery that is under way be recorded, so that it is not repeated."""
        self._busy.acquire(timeout=max(deadline - time.monotonic(), 0))

    def deliver(self, now: float) -> bool:
        """Tries each waiting ping once, and returns whether none is left."""
        with self._store.read() as db:
            waiting = deliveries.waiting(db, self._target.id)
        outcomes = set()
        for delivery, ping in waiting:
            with self._busy:
                if now - ping.at > GIVE_UP_SECONDS:
                    outcome = "dropped"
                else:
                    outcome = "sent" if delivery in self._unrecorded or self._target.send(ping) else "retried"
                if outcome == "sent":
                    self._unrecorded.add(delivery)
                with self._store.write() as db:
                    deliveries.record(db, delivery, outcome)
                self._unrecorded.discard(delivery)
            outcomes.add(outcome)
        return "retried" not in outcomes

    def _run(self) -> None:
        failures = 0
        while True:
            self._wake.clear()
            try:
                failures = 0 if self.deliver(time.time()) else failures + 1
                if failures == 1:
                    log.warning("could not notify %s; will retry", self._target.name)
            except StoreError:
                failures += 1
            self._wake.wait(min(2 ** min(failures - 1, 10), MAX_BACKOFF_SECONDS) if failures else None)
