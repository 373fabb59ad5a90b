"""OpenCode: one SQLite database, whose rows change in place.

New messages are found by rowid. Each is then read again through its index until it is complete, so a poll
costs the same for any size of database, and the `event` table, which repeats every block, is not needed.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from otel_overthink.agents import fields
from otel_overthink.agents.fields import add_answer, add_thinking, count, error_cause, session_of, stop_of, table, when
from otel_overthink.agents.reader import Agent, Found, Json, Place, TableReader, data_home
from otel_overthink.names import label
from otel_overthink.records import Reply, Session, Turn, key_of
from otel_overthink.tail.jsontext import parse

NAME = "opencode"
PAGE_ROWS = 300
ANCHORS = 50
RECHECKED_ROWS = 4
MAX_UNFINISHED = 100
_MESSAGES = """
    SELECT m.rowid AS row, m.id, m.session_id, m.time_created, m.data, s.parent_id, s.directory,
        s.time_created AS session_created
    FROM message m JOIN session s ON s.id = m.session_id
"""


class OpenCodeDatabase(TableReader):
    name = NAME
    tables = frozenset({"session", "message", "part"})

    # The newest rows read. A revert deletes rows and frees their rowids, so the cursor is the last that is still there.
    anchors: list[tuple[int, str]] = []
    unfinished: list[str] = []

    def fetch(self, db: sqlite3.Connection) -> tuple[list[Json], bool]:
        db.execute("BEGIN")
        present = "SELECT 1 FROM message WHERE rowid = ? AND id = ?"
        while self.anchors and not db.execute(present, self.anchors[-1]).fetchone():
            self.anchors.pop()
        again = dict.fromkeys([*self.unfinished, *(message for _, message in self.anchors[-RECHECKED_ROWS:])])
        old = [row for message in again for row in db.execute(f"{_MESSAGES} WHERE m.id = ?", (message,))]
        cursor = self.anchors[-1][0] if self.anchors else 0
        new = db.execute(f"{_MESSAGES} WHERE m.rowid > ? ORDER BY m.rowid LIMIT ?", (cursor, PAGE_ROWS)).fetchall()
        self.anchors = [*self.anchors, *((row["row"], row["id"]) for row in new)][-ANCHORS:]
        self.unfinished = []
        parts = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"
        rows = [dict(row, parts=db.execute(parts, (row["id"],)).fetchall()) for row in [*old, *new]]
        db.rollback()
        return rows, len(new) == PAGE_ROWS

    def read(self, record: Json) -> Found:
        if record["time_created"] < record["session_created"]:
            return  # a fork's copy, which keeps its time
        message, parts = parse(record["data"]), {}
        for part_id, data in record["parts"]:
            with suppress(ValueError):
                parts[key_of(part_id)] = table(parse(data))
        session = session_of(NAME, record["session_id"], record["directory"], parent=record["parent_id"])
        key, start = key_of(f"opencode/{record['id']}"), when(record["time_created"])
        if message["role"] == "user":
            finished = bool(parts)
            if not session.parent_id and any(
                p.get("type") != "compaction" and not p.get("synthetic") for p in parts.values()
            ):
                yield Turn(session, key, start)
        else:
            finished = bool(table(message.get("time")).get("completed") or message.get("error"))
            yield _reply(session, key, start, message, parts, finished)
        if not finished:
            self.unfinished = [*self.unfinished, label(record["id"])][-MAX_UNFINISHED:]


def _reply(session: Session, key: int, start: float, message: Json, parts: dict[int, Json], finished: bool) -> Reply:
    end = max(when(table(message.get("time")).get("completed")), start)
    reply = Reply(session, key, label(message["modelID"]), start, end, label(message.get("variant")))
    tokens, error = table(message.get("tokens")), table(message.get("error"))
    reply.reported_tokens = count(tokens.get("reasoning"))
    reply.output_tokens = count(tokens.get("output")) + reply.reported_tokens
    cache = table(tokens.get("cache"))
    others = {"input": tokens.get("input"), "cache_read": cache.get("read"), "cache_write": cache.get("write")}
    reply.price = fields.output_price(message.get("cost"), reply.output_tokens, **others)
    reply.stop = stop_of(message.get("finish"))
    if error.get("name") == "MessageAbortedError":
        reply.stop = "aborted"
    elif error.get("name") == "MessageOutputLengthError":
        reply.stop = "length"
    elif error:
        details = table(error.get("data"))
        reply.stop, reply.error = "error", error_cause(details.get("message"), details.get("statusCode"))
    for part_key, part in parts.items():
        kind, times = part.get("type"), table(part.get("time"))
        began, ended = when(times.get("start")), when(times.get("end"))
        reply.end = max(reply.end, began, ended)
        if kind == "tool":
            reply.tools[part_key] = label(part.get("tool"))
            fields.add_visible(reply, part_key, table(part.get("state")).get("input"))
        elif kind == "reasoning" and not (ended or finished):
            reply.open_since = began
        elif kind == "reasoning":
            add_thinking(reply, part.get("text"), sealed=part.get("text") == "", key=part_key, start=began, end=ended)
        elif kind == "text" and (ended or finished):
            add_answer(reply, part.get("text"))
            fields.add_visible(reply, part_key, part.get("text"))
    return reply


def _places() -> Iterator[Place]:
    path = data_home() / "opencode" / (os.environ.get("OPENCODE_DB") or "opencode.db")
    yield Place(path.parent, path.name, OpenCodeDatabase)


AGENT = Agent(NAME, (OpenCodeDatabase,), _places, reasoning="text, tokens and time")
