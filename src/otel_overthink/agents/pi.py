"""Pi: a header line, then one line for each message. Also the stream that `pi --mode json` prints."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from otel_overthink.agents.fields import (
    add_answer,
    add_thinking,
    count,
    session_of,
    stop_of,
    subagent_of,
    table,
    tables,
    when,
)
from otel_overthink.agents.reader import Agent, Found, Json, LineReader, Place, folder_from
from otel_overthink.core.names import label
from otel_overthink.core.records import NO_SESSION, Reply, Session, Turn, key_of
from otel_overthink.core.trouble import error_cause

NAME = "pi"
_ENTRIES = ("message", "model_change", "thinking_level_change", "compaction", "custom", "custom_message")
_STREAM_EVENTS = ("message_start", "message_update", "message_end", "tool_execution_update")
_TOOL_RESULT = re.compile(rb'\{[^{]{0,200}"message":\{"role":"toolResult",').match


class PiLog(LineReader):
    name = NAME

    session: Session = NO_SESSION
    forked_at: float = 0
    model: str = ""
    effort: str = ""
    # Pi gives a version 1 log entry ids by rewriting it. Entries read before that keep their keys.
    without_ids_until: float = 0

    @classmethod
    def begin(cls, path: Path, earlier: Self | None) -> Self:
        from_name = session_of(NAME, path.stem.partition("_")[2] or path.stem)
        return cls(from_name, without_ids_until=earlier.without_ids_until if earlier else 0)

    @staticmethod
    def skips(line: bytes) -> bool:
        # A tool result can hold a sub-agent's replies.
        return _TOOL_RESULT(line) is not None and b'"assistant"' not in line

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        if kind == "session":
            return "id" in record and "cwd" in record
        if kind == "message":
            return table(record.get("message")).get("role") in ("user", "assistant", "toolResult", "bashExecution")
        return kind in _STREAM_EVENTS or (kind in _ENTRIES and "parentId" in record)

    def read(self, record: Json) -> Found:
        kind = record.get("type")
        if kind == "message":
            end = when(record.get("timestamp"))
            if end < self.forked_at:
                return ()
            entry = record.get("id")
            if entry is None or 0 < end <= self.without_ids_until:
                self.without_ids_until = max(self.without_ids_until, end)
                entry = record["message"].get("timestamp")
            return self._message(self.session, record["message"], f"{entry}/{record.get('timestamp')}", end)
        if kind == "message_end":
            message = record["message"]
            return self._message(replace(self.session, fallback=True), message, f"{message['timestamp']}", 0)
        if kind == "session":
            self.session = session_of(NAME, record["id"], record.get("cwd"))
            self.forked_at = when(record.get("timestamp")) if record.get("parentSession") else 0
            self.effort = label(record.get("thinkingLevel"))
        elif kind == "model_change":
            self.model = label(record.get("modelId"))
        elif kind == "thinking_level_change":
            self.effort = label(record.get("thinkingLevel"))
        return ()

    def _message(self, session: Session, message: Json, entry: str, end: float) -> Found:
        role = message["role"]
        if role == "toolResult":
            return self._subagents(session, message, entry)
        key = key_of(f"pi/{session.id}/{role}/{entry}")
        if role == "assistant":
            return (self._reply(session, message, key, end),)
        if role == "user" and not session.parent_id:
            return (Turn(session, key, when(message.get("timestamp")) or end),)
        return ()

    def _reply(self, session: Session, message: Json, key: int, end: float) -> Reply:
        get = message.get
        start = when(get("timestamp"))
        usage = table(get("usage"))
        reply = Reply(
            session,
            key,
            label(get("model")) or self.model,
            start,
            end or start + count(get("durationMs")) / 1000,
            label(get("thinkingLevel")) or self.effort,
            [],
            {},
            count(usage.get("reasoning")),
            count(usage.get("output")),
            stop_of(get("stopReason")),
        )
        for part in message["content"]:
            kind = part.get("type")
            if kind == "toolCall":
                reply.tools[len(reply.tools)] = label(part.get("name"))
            elif kind == "thinking":
                if part.get("redacted"):
                    add_thinking(reply, "", sealed=True)
                else:
                    # On chat completions the "signature" is only the name of the field that held the text.
                    sealed = part.get("thinkingSignature") not in (None, "", "reasoning", "reasoning_content")
                    add_thinking(reply, part["thinking"], sealed=sealed)
            elif kind == "text":
                add_answer(reply, part.get("text"))
        if reply.stop == "error":
            reply.error = error_cause(get("errorMessage"))
        return reply

    def _subagents(self, parent: Session, result: Json, entry: str) -> Iterator[Reply | Turn]:
        for number, run in enumerate(tables(table(result.get("details")).get("results"))):
            session = subagent_of(parent, f"{result.get('toolCallId')}.{number}")
            for index, message in enumerate(tables(run.get("messages"))):
                yield from self._message(session, message, f"{entry}/{index}", 0)


def agent_folder() -> Path:
    return folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")


def _places() -> Iterator[Place]:
    yield Place(agent_folder() / "sessions", "*.jsonl", PiLog, depth=1)
    if flat := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        yield Place(Path(flat).expanduser(), "*.jsonl", PiLog)


AGENT = Agent(NAME, (PiLog,), _places, reasoning="text and tokens")
