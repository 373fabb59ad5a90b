"""The ancestry of received spans, which count/spans.py explains."""

from otel_overthink.count.spans import Link, SpanIndex
from otel_overthink.store.database import Db


class StoredSpans(SpanIndex):
    """The index in the store."""

    def __init__(self, db: Db, now: float) -> None:
        self._db, self._now = db, now

    def add(self, links: list[Link]) -> None:
        rows = [(*link, self._now) for link in links]
        self._db.executemany("INSERT OR IGNORE INTO span_links VALUES (?, ?, ?, ?, 0, ?)", rows)

    def link(self, span: int) -> Link | None:
        row = self._db.execute("SELECT * FROM span_links WHERE span = ?", (span,)).fetchone()
        return Link(*row[:4]) if row else None

    def set_weight(self, span: int, weight: int) -> None:
        self._db.execute("UPDATE span_links SET weight = ? WHERE span = ?", (weight, span))

    def heaviest_neighbour(self, span: int, parent: int) -> int:
        query = "SELECT max(weight) FROM span_links WHERE span = ? OR parent = ?"
        return self._db.execute(query, (parent, span)).fetchone()[0] or 0

    def attach(self, anchor: int, turn: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO span_turns VALUES (?, ?, ?)", (anchor, turn, self._now))

    def turns_of(self, anchor: int) -> list[int]:
        return [turn for (turn,) in self._db.execute("SELECT turn FROM span_turns WHERE anchor = ?", (anchor,))]

    def delete_turn(self, anchor: int, turn: int) -> None:
        self._db.execute("DELETE FROM span_turns WHERE anchor = ? AND turn = ?", (anchor, turn))
        self._db.execute("DELETE FROM replies WHERE turn = ?", (turn,))
        self._db.execute("DELETE FROM turns WHERE key = ?", (turn,))
