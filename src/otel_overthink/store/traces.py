"""Counts received spans, and finds the turn and role of each model call.

A span is sent when it ends, so a call usually arrives before the agent's span that names its role. The call counts
toward its session at once. Its turn hangs on an *anchor*: the nearest ancestor that names a role, or the first one
that is still missing. Until that one arrives, the turn is not settled, and it moves up as each ancestor comes in.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_overthink.core.names import UNKNOWN
from otel_overthink.core.records import SPAN_AGENT, Received, Reply, Session, key_of
from otel_overthink.store.database import Db
from otel_overthink.store.ledger import Ledger

MAX_ANCESTORS = 64  # which also ends a cycle
DAY = 86_400


class _Link(NamedTuple):
    span: int
    parent: int
    role: str
    conversation: str


class _Anchor(NamedTuple):
    key: int
    role: str = UNKNOWN
    missing: bool = False


def count_spans(ledger: Ledger, spans: Sequence[Received]) -> None:
    rows = [(span.key, span.parent, span.role, span.conversation, ledger.now) for span in spans]
    ledger.db.executemany("INSERT OR IGNORE INTO span_links VALUES (?, ?, ?, ?, 0, ?)", rows)
    # At the same moment, an inner call goes before one around it, and an agent's span goes last.
    for span in sorted(spans, key=lambda span: (span.end, not span.reply, -span.reply.start if span.reply else 0)):
        _adopt_turns(ledger, span)
        if span.reply and ledger.claim(span.key) and not _is_echo(ledger.db, span, span.reply):
            _count(ledger, span, span.reply)


def _count(ledger: Ledger, span: Received, reply: Reply) -> None:
    ancestors = list(_lineage(ledger.db, span.parent))
    conversation = span.conversation or next((link.conversation for link in ancestors if link.conversation), span.trace)
    account = ledger.account(Session(SPAN_AGENT, conversation, folder=span.service))
    live = reply.end >= ledger.now - ledger.terms.config.active_seconds
    account.note(reply.start, reply.end, live=live)
    account.count(reply)
    if not span.parent:
        # Each call is a trace of its own, so only the conversation joins them. The day lets old ones be pruned.
        anchor = _Anchor(key_of(f"{span.role}/{reply.end // DAY}"), span.role or UNKNOWN)
    elif span.role:
        anchor = _Anchor(_role_key(span), span.role)
    else:
        anchor = _anchor(span.parent, ancestors)
    _hang(ledger, account.key, anchor, reply, live)


def _hang(ledger: Ledger, session: int, anchor: _Anchor, reply: Reply, live: bool) -> None:
    key = key_of(f"{session}/{anchor.key}")
    turn = ledger.turn(key) or ledger.open_turn(key, session, anchor.role, reply.start)
    turn.over, turn.role = False, anchor.role
    turn.awaits_role_until = ledger.now + ledger.terms.config.active_seconds if anchor.missing else 0
    ledger.db.execute("INSERT OR REPLACE INTO span_turns VALUES (?, ?, ?)", (anchor.key, key, ledger.now))
    ledger.keep(reply, key, turn, live, export=False)


def _adopt_turns(ledger: Ledger, span: Received) -> None:
    """Ends the turns that hang on a span, or passes them on to its ancestors."""
    db = ledger.db
    query = "SELECT turn FROM span_turns WHERE anchor IN (?, ?)"
    for (key,) in db.execute(query, (span.key, _role_key(span) if span.role and not span.reply else None)).fetchall():
        if not (turn := ledger.turn(key)):
            continue
        anchor = _anchor(span.key, list(_lineage(db, span.key)))
        if anchor.key == span.key:
            turn.role, turn.awaits_role_until, turn.over = anchor.role, 0, span.end >= turn.end
        elif not turn.settled_reply:
            db.execute("DELETE FROM span_turns WHERE anchor = ? AND turn = ?", (span.key, key))
            for reply in ledger.dissolve_turn(key):
                _hang(ledger, turn.session, anchor, reply, turn.live)


def _is_echo(db: Db, span: Received, reply: Reply) -> bool:
    """A framework and the SDK under it may both record one call. The second counts only if it alone shows thinking."""
    weight = 2 if reply.blocks or reply.tokens else 1
    query = "SELECT 1 FROM span_links WHERE (span = ? OR parent = ?) AND weight >= ?"
    echo = db.execute(query, (span.parent, span.key, weight)).fetchone()
    db.execute("UPDATE span_links SET weight = ? WHERE span = ?", (weight, span.key))
    return echo is not None


def _lineage(db: Db, key: int) -> Iterator[_Link]:
    """The span and its ancestors, as far as they have arrived."""
    for _ in range(MAX_ANCESTORS):
        row = db.execute("SELECT span, parent, role, conversation FROM span_links WHERE span = ?", (key,)).fetchone()
        if not row:
            return
        yield (link := _Link(*row))
        key = link.parent


def _anchor(key: int, lineage: list[_Link]) -> _Anchor:
    for link in lineage:
        if link.role or not link.parent:
            return _Anchor(link.span, link.role or UNKNOWN)
        key = link.parent
    return _Anchor(key, missing=True)


def _role_key(span: Received) -> int:
    """The anchor of the calls that name their role themselves."""
    return key_of(f"{span.trace}/{span.role}")
