"""What the store keeps of a session and a turn. Fields are saved by name: add them with defaults, and never rename."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from otel_overthink.core.phases import Phaser
from otel_overthink.core.pings import Ping
from otel_overthink.core.records import Reply
from otel_overthink.core.rules import Level, Rules, level_of
from otel_overthink.core.tally import Tally
from otel_overthink.core.trouble import TroubleWatch
from otel_overthink.store.database import Db

# After this long with no report, the agent that was streaming a block is taken to have died.
STREAM_SILENCE_SECONDS = 60


class Standing(Struct, omit_defaults=True):
    """Where one model stands in a session."""

    level: Level = Level.ok
    silenced: Level = Level.ok  # reached in history, while muted, or before the session was resumed
    watch: TroubleWatch = field(default_factory=TroubleWatch)
    silenced_trouble: list[str] = []
    open_since: float = 0
    open_chars: int = 0
    last_ping: Ping | None = None

    def silence(self) -> None:
        self.silenced, self.silenced_trouble = self.level, list(self.watch.found)


class SessionState(Struct, omit_defaults=True):
    tally: Tally
    standings: dict[str, Standing] = {}
    model: str = ""
    effort: str = ""
    last_at: float = 0  # by the records' own times, but never ahead of the clock
    turn: int = 0
    muted: bool = False

    def level(self, model: str, rules: Rules) -> Level:
        """Lowered thresholds apply at once. Raised ones leave a level where it was, since it never falls."""
        return max(self.standings[model].level, level_of(rules, self.tally.shares[model]))

    def open_seconds(self, model: str, now: float) -> float | None:
        """The age of a block that has begun and not ended."""
        standing = self.standings[model]
        abandoned = standing.open_chars and now - self.last_at > STREAM_SILENCE_SECONDS
        return max(now - standing.open_since, 0) if standing.open_since and not abandoned else None


class TurnState(Struct, omit_defaults=True):
    session: int
    role: str
    start: float
    end: float
    changed: float = 0
    over: bool = False  # a later turn, or the agent's span, has ended it
    settled_reply: int = 0  # the id of the last reply whose phase and spans are taken care of
    phaser: Phaser = field(default_factory=Phaser)
    live: bool = False
    export_from: int = 0  # the id of the first reply to send as spans; 0 for none
    span_queued: bool = False
    awaits_role_until: float = 0  # while the received span that may name it is missing


encode = msgspec.msgpack.Encoder().encode
decode_session = msgspec.msgpack.Decoder(SessionState).decode
decode_turn = msgspec.msgpack.Decoder(TurnState).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


def load_session(db: Db, key: int) -> SessionState | None:
    row = db.execute("SELECT state FROM sessions WHERE key = ?", (key,)).fetchone()
    return decode_session(row[0]) if row else None


def load_turn(db: Db, key: int) -> TurnState | None:
    row = db.execute("SELECT state FROM turns WHERE key = ?", (key,)).fetchone()
    return decode_turn(row[0]) if row else None


def save_turn(db: Db, key: int, turn: TurnState, due: float | None) -> None:
    db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?)", (key, turn.session, turn.end, due, encode(turn)))


def turns_of(db: Db, session: int) -> list[tuple[int, TurnState]]:
    rows = db.execute("SELECT key, state FROM turns WHERE session = ?", (session,))
    return [(key, decode_turn(state)) for key, state in rows]


def replies_of(db: Db, turn: int, *, after: int = 0, limit: int = -1) -> list[tuple[int, Reply]]:
    rows = db.execute(
        "SELECT id, body FROM replies WHERE turn = ? AND id > ? ORDER BY id LIMIT ?", (turn, after, limit)
    )
    return [(reply_id, decode_reply(body)) for reply_id, body in rows]


def latest_replies(db: Db, session: int, limit: int) -> list[tuple[int, Reply]]:
    """In order, each with its turn's key."""
    query = "SELECT turn, body FROM turns JOIN replies ON turn = key WHERE session = ? ORDER BY id DESC LIMIT ?"
    return [(turn, decode_reply(body)) for turn, body in reversed(db.execute(query, (session, limit)).fetchall())]


def sessions_between(db: Db, earliest: float, latest: float, *, limit: int = -1) -> Iterator[SessionState]:
    """The newest first."""
    query = "SELECT state FROM sessions WHERE last_at BETWEEN ? AND ? ORDER BY last_at DESC LIMIT ?"
    return (decode_session(state) for (state,) in db.execute(query, (earliest, latest, limit)))
