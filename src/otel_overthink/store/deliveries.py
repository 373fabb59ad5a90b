"""The queue of pings. A ping is queued in the transaction that raised the level, and removed once it has arrived."""

from collections.abc import Sequence

import msgspec

from otel_overthink import metrics
from otel_overthink.count.pings import Ping
from otel_overthink.store.database import Db
from otel_overthink.store.sessions import encode
from otel_overthink.store.totals import add_total

MAX_WAITING = 10_000


def queue(db: Db, ping: Ping, targets: Sequence[str]) -> None:
    for target in targets:
        newest = db.execute("INSERT INTO deliveries (target, ping) VALUES (?, ?)", (target, encode(ping))).lastrowid
        if dropped := db.execute("DELETE FROM deliveries WHERE id <= ? - ?", (newest, MAX_WAITING)).rowcount:
            add_total(db, metrics.NOTIFICATIONS, ("dropped",), dropped)


def waiting(db: Db, target: str) -> list[tuple[int, Ping]]:
    rows = db.execute("SELECT id, ping FROM deliveries WHERE target = ? ORDER BY id", (target,))
    return [(delivery, msgspec.msgpack.decode(ping, type=Ping)) for delivery, ping in rows]


def record(db: Db, delivery: int, outcome: str) -> None:
    if outcome != "retried":
        db.execute("DELETE FROM deliveries WHERE id = ?", (delivery,))
    add_total(db, metrics.NOTIFICATIONS, (outcome,), 1)


def forget_other_targets(db: Db, targets: Sequence[str]) -> None:
    db.execute(f"DELETE FROM deliveries WHERE target NOT IN ({', '.join('?' * len(targets))})", targets)
