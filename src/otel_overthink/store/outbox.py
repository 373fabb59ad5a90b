"""The queue of spans. An entry stays until the endpoint has answered for it, or the queue overflows."""

from typing import NamedTuple

from otel_overthink.core import metrics
from otel_overthink.core.records import SPAN_AGENT, Reply, Session
from otel_overthink.store.database import Db
from otel_overthink.store.state import (
    TurnState,
    decode_reply,
    decode_turn,
    encode,
    load_session,
    load_turn,
    replies_of,
)
from otel_overthink.store.totals import add_total

MAX_ENTRIES = 500_000


class Entry(NamedTuple):
    id: int
    session: Session
    turn_key: int
    turn: TurnState
    reply: Reply | None  # None for the turn's own span
    spans: int


def queue_reply(db: Db, turn: int, reply_id: int, reply: Reply) -> None:
    if not reply.totals_replies:
        _queue(db, turn, reply_id, 1 + (len(reply.blocks) or reply.hidden_blocks))


def queue_turn(db: Db, turn: int) -> None:
    _queue(db, turn, None, 1)


def _queue(db: Db, turn: int, reply_id: int | None, spans: int) -> None:
    newest = db.execute("INSERT INTO outbox (turn, reply, spans) VALUES (?, ?, ?)", (turn, reply_id, spans)).lastrowid
    if newest and newest > MAX_ENTRIES and (lost := remove_through(db, newest - MAX_ENTRIES)):
        add_total(db, metrics.SPANS_DROPPED, ("overflow",), lost)


def backlog(db: Db) -> int:
    return int(db.execute("SELECT total(spans) FROM outbox").fetchone()[0])


def oldest(db: Db, limit: int) -> list[Entry]:
    rows = db.execute(
        "SELECT outbox.id, outbox.turn, body, spans FROM outbox LEFT JOIN replies ON replies.id = reply "
        "ORDER BY outbox.id LIMIT ?",
        (limit,),
    ).fetchall()
    owners = {}
    for key in {row[1] for row in rows}:
        turn = load_turn(db, key)
        state = load_session(db, turn.session) if turn else None
        assert turn, "pruning spares turns with unsent spans"
        assert state, "pruning spares sessions with turns"
        owners[key] = (state.tally.session, key, turn)
    return [Entry(entry, *owners[key], decode_reply(body) if body else None, spans) for entry, key, body, spans in rows]


def remove_through(db: Db, entry: int) -> int:
    """Returns the number of spans removed."""
    spans = int(db.execute("SELECT total(spans) FROM outbox WHERE id <= ?", (entry,)).fetchone()[0])
    db.execute("DELETE FROM outbox WHERE id <= ?", (entry,))
    return spans


def finish(db: Db, last_entry: int, *, rejected: int) -> None:
    spans = remove_through(db, last_entry)
    add_total(db, metrics.SPANS_SENT, (), max(spans - rejected, 0))
    add_total(db, metrics.SPANS_DROPPED, ("rejected",), min(rejected, spans))


def queue_history(db: Db, since: float) -> None:
    """Queues the stored turns from `since` on, except for replies that were queued before."""
    query = "SELECT key, state, due FROM turns WHERE last_at >= ? AND session NOT IN "
    query += "(SELECT key FROM sessions WHERE agent = ?) ORDER BY last_at"
    for key, state, due in db.execute(query, (since, SPAN_AGENT)).fetchall():
        turn = decode_turn(state)
        unsent = [
            (reply_id, reply)
            for reply_id, reply in replies_of(db, key)
            if reply.end >= since and (not turn.export_from or reply_id < turn.export_from)
        ]
        if not unsent:
            continue
        turn.export_from = unsent[0][0]
        for reply_id, reply in unsent:
            if reply_id <= turn.settled_reply:
                queue_reply(db, key, reply_id, reply)
        if due is None and not turn.span_queued:
            turn.span_queued = True
            queue_turn(db, key)
        db.execute("UPDATE turns SET state = ? WHERE key = ?", (encode(turn), key))
