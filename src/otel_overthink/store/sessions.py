"""Saves and loads sessions, turns and replies. A new field needs a default, and a renamed one a migration."""

from collections.abc import Iterator, Sequence

import msgspec

from otel_overthink.count.engine import KeptReply, Saved
from otel_overthink.count.session import SessionState
from otel_overthink.count.turns import Request, TurnState
from otel_overthink.records import Record, Reply
from otel_overthink.store import seen
from otel_overthink.store.database import Db

encode = msgspec.msgpack.Encoder().encode
decode_session = msgspec.msgpack.Decoder(SessionState).decode
decode_turn = msgspec.msgpack.Decoder(TurnState).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


class Stored(Saved):
    """What the store holds, for an engine to go on from."""

    def __init__(self, db: Db) -> None:
        self._db = db
        self.last_reply = int(db.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'replies'").fetchone()[0])

    def seen(self, records: Sequence[Record]) -> dict[int, int | None]:
        return seen.among(self._db, [record.key for record in records])

    def session(self, key: int) -> SessionState | None:
        row = self._db.execute("SELECT state FROM sessions WHERE key = ?", (key,)).fetchone()
        return decode_session(row[0]) if row else None

    def turn(self, key: int) -> TurnState | None:
        row = self._db.execute("SELECT state FROM turns WHERE key = ?", (key,)).fetchone()
        return decode_turn(row[0]) if row else None

    def reply(self, reply_id: int) -> KeptReply | None:
        query = "SELECT session, turn, body FROM replies JOIN turns ON key = turn WHERE id = ?"
        row = self._db.execute(query, (reply_id,)).fetchone()
        return (row[0], row[1], decode_reply(row[2])) if row else None

    def replies(self, turn: int, after: int = 0, limit: int = -1) -> list[tuple[int, Reply]]:
        query = "SELECT id, body FROM replies WHERE turn = ? AND id > ? ORDER BY id LIMIT ?"
        return [(reply_id, decode_reply(body)) for reply_id, body in self._db.execute(query, (turn, after, limit))]

    def requests(self, session: int) -> Iterator[Request]:
        """The newest first."""
        rows = self._db.execute("SELECT key, state FROM turns WHERE session = ?", (session,))
        for key, turn in sorted(((key, decode_turn(state)) for key, state in rows), key=lambda row: -row[1].number):
            yield turn, [reply for _, reply in self.replies(key)]


def save_session(db: Db, state: SessionState) -> None:
    row = (state.key, state.session.agent, state.last_at, encode(state))
    db.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?)", row)


def save_turn(db: Db, key: int, turn: TurnState) -> None:
    row = (key, turn.session, turn.end, turn.due, encode(turn))
    db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?)", row)


def due_turns(db: Db, now: float, horizon: float, limit: int) -> list[tuple[int, TurnState]]:
    rows = db.execute("SELECT key, state FROM turns WHERE due <= ? OR due > ? LIMIT ?", (now, horizon, limit))
    return [(key, decode_turn(state)) for key, state in rows]


def sessions_between(db: Db, earliest: float = 0, latest: float = 1e12, *, limit: int = -1) -> Iterator[SessionState]:
    """The newest first."""
    query = "SELECT state FROM sessions WHERE last_at BETWEEN ? AND ? ORDER BY last_at DESC LIMIT ?"
    return (decode_session(state) for (state,) in db.execute(query, (earliest, latest, limit)))
