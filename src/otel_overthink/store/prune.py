"""Deletes old detail. Totals, keys and the summaries of logged sessions stay."""

from otel_overthink.config.file import Config
from otel_overthink.records import SPAN_AGENT
from otel_overthink.store.database import Db

PAGE_TURNS = 500
DAY = 86_400
_OLD_TURNS = """
    SELECT key FROM turns WHERE last_at < ? AND due IS NULL AND key NOT IN (SELECT turn FROM outbox) LIMIT ?
"""
# An application can make a session of every trace, so these do not stay.
_OLD_SPAN_SESSIONS = """
    DELETE FROM sessions WHERE last_at < ? AND agent = ?
    AND NOT EXISTS (SELECT 1 FROM turns WHERE session = sessions.key)
"""


def kept_since(config: Config, now: float) -> float:
    return now - max(config.keep_days * DAY, config.active_seconds)


def prune(db: Db, config: Config, now: float) -> bool:
    """Deletes one page, and returns whether there is more."""
    before = kept_since(config, now)
    old = db.execute(_OLD_TURNS, (before, PAGE_TURNS)).fetchall()
    db.executemany("DELETE FROM replies WHERE turn = ?", old)
    db.executemany("DELETE FROM turns WHERE key = ?", old)
    if len(old) == PAGE_TURNS:
        return True
    db.execute(_OLD_SPAN_SESSIONS, (before, SPAN_AGENT))
    for table in ("span_links", "span_turns"):
        db.execute(f"DELETE FROM {table} WHERE at < ?", (now - 2 * config.active_seconds,))
    return False
