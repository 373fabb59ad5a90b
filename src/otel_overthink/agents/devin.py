"""Devin CLI: `sessions.db`, which is written live. Its ATIF transcripts count where the database lacks the session."""

import sqlite3
import sys
from collections.abc import Iterator

from otel_overthink.agents import fields
from otel_overthink.agents.atif import Trajectory
from otel_overthink.agents.fields import add_answer, add_thinking, add_tools, count, table, tables, when
from otel_overthink.agents.reader import Agent, Found, Json, Place, TableReader, data_home, folder_from
from otel_overthink.names import label
from otel_overthink.records import Reply, Turn, key_of
from otel_overthink.tail.jsontext import parse

NAME = "devin"
PAGE_ROWS = 500
# Whether Devin ever changes a row in place is unconfirmed, so the newest few are read again.
RECHECKED_ROWS = 8
_ROWS = """
    SELECT n.row_id, n.session_id, n.chat_message, n.created_at, s.working_directory, s.model
    FROM message_nodes n LEFT JOIN sessions s ON s.id = n.session_id
    WHERE n.row_id > ? ORDER BY n.row_id LIMIT ?
"""


class DevinDatabase(TableReader):
    name = family = NAME
    tables = frozenset({"sessions", "message_nodes"})

    last_row: int = 0

    def fetch(self, db: sqlite3.Connection) -> tuple[list[Json], bool]:
        if (db.execute("SELECT max(row_id) FROM message_nodes").fetchone()[0] or 0) < self.last_row:
            self.last_row = 0
        rows = [dict(row) for row in db.execute(_ROWS, (self.last_row - RECHECKED_ROWS, PAGE_ROWS))]
        self.last_row = rows[-1]["row_id"] if rows else self.last_row
        return rows, len(rows) == PAGE_ROWS

    def read(self, record: Json) -> Found:
        message = parse(record["chat_message"])
        role, metadata = message["role"], table(message.get("metadata"))
        if role not in ("user", "assistant"):
            return
        session = fields.session_of(NAME, record["session_id"], record["working_directory"])
        # Twin rows, chains stored again and forks all keep the message id.
        key = key_of(f"devin/{message.get('message_id') or metadata['request_id']}")
        at = when(metadata.get("created_at")) or when(record["created_at"])
        if role == "user":
            if metadata.get("is_user_input") is not False:
                yield Turn(session, key, at)
            return
        metrics = table(metadata.get("metrics"))
        model = label(metadata.get("generation_model") or record["model"])
        reply = Reply(session, key, model, at - count(metrics.get("total_time_ms")) / 1000, at)
        reply.output_tokens = count(metrics.get("output_tokens"))
        reply.stop = fields.stop_of(metadata.get("finish_reason"))
        thinking = message.get("thinking")
        add_thinking(reply, table(thinking).get("thinking", thinking), sealed=table(thinking).get("signature"))
        add_answer(reply, message.get("content"))
        calls = tables(message.get("tool_calls"))
        add_tools(reply, (call.get("name") or table(call.get("function")).get("name") for call in calls))
        inputs = (call.get("arguments") or table(call.get("function")).get("arguments") for call in calls)
        for index, output in enumerate([message.get("content"), *inputs]):
            fields.add_visible(reply, index, output)
        yield reply


def _places() -> Iterator[Place]:
    base = folder_from("APPDATA", "~/AppData/Roaming") if sys.platform == "win32" else data_home()
    yield Place(base / "devin/cli", "sessions.db", DevinDatabase)
    yield Place(base / "devin/cli-next", "sessions.db", DevinDatabase)
    yield Place(base / "devin/cli/transcripts", "*.json", Trajectory)


AGENT = Agent(NAME, (DevinDatabase,), _places, reasoning="text")
