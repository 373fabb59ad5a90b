"""Pi: a header line, then one line for each message. Also the stream that `pi --mode json` prints."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from otel_overthink.agents.fields import (
    MAX_TIME,
    STOP_BY_WORD,
    add_answer,
    session_of,
    subagent_of,
    table,
    tables,
    when,
)
from otel_overthink.agents.pi_reply import Message, decode_entry, from_json
from otel_overthink.agents.reader import Agent, Found, Json, LineReader, Place, folder_from
from otel_overthink.core.names import label
from otel_overthink.core.records import NO_SESSION, Block, Reply, Session, Turn, key_of
from otel_overthink.core.trouble import error_cause

NAME = "pi"
_ENTRIES = ("message", "model_change", "thinking_level_change", "compaction", "custom", "custom_message")
_STREAM_EVENTS = ("message_start", "message_update", "message_end", "tool_execution_update")
_BUILT_IN_TOOLS = ("bash", "read", "edit", "write", "grep", "find", "ls")  # none runs a sub-agent
# On chat completions the "signature" is only the name of the field that held the text.
_NOT_SIGNATURES = ("", "reasoning", "reasoning_content")


class PiLog(LineReader):
    name = NAME
    whole_replies = True
    skipped_lines = re.compile(
        rb'\{"type":"message",[^{]{0,200}+\{"role":"toolResult","toolCallId":"[^"]*+","toolName":"(?:%b)"'
        % "|".join(_BUILT_IN_TOOLS).encode()
    )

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
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        if kind == "session":
            return "id" in record and "cwd" in record
        if kind == "message":
            return table(record.get("message")).get("role") in ("user", "assistant", "toolResult", "bashExecution")
        return kind in _STREAM_EVENTS or (kind in _ENTRIES and "parentId" in record)

    def shortcut(self, line: bytes) -> Reply | None:
        entry = decode_entry(line)
        end = entry.timestamp.timestamp()
        if not (self.forked_at <= end < MAX_TIME and end > self.without_ids_until):
            return None
        key = key_of(f"pi/{self.session.id}/{entry.id}") ^ int(end * 1000 + 0.5)
        return self._reply(self.session, entry.message, key, end)

    def read(self, record: Json) -> Found:
        kind = record.get("type")
        if kind == "message":
            end = when(record.get("timestamp"))
            if end < self.forked_at:
                return ()
            entry = record.get("id")
            if entry is None or 0 < end <= self.without_ids_until:
                self.without_ids_until = max(self.without_ids_until, end)
                entry = _identity_without_id(record["message"])
            return self._message(self.session, record["message"], f"{entry}", end)
        if kind == "message_end":
            message = record["message"]
            return self._message(replace(self.session, fallback=True), message, _identity_without_id(message), 0)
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
            built_in = message.get("toolName") in _BUILT_IN_TOOLS
            return () if built_in else self._subagents(session, message, f"{entry}/{end}")
        key = key_of(f"pi/{session.id}/{entry}") ^ int(end * 1000 + 0.5)  # an entry id has only 32 bits
        if role == "assistant":
            return (self._reply(session, from_json(message), key, end),)
        if role == "user" and not session.parent_id:
            return (Turn(session, key, when(message.get("timestamp")) or end),)
        return ()

    def _reply(self, session: Session, message: Message, key: int, end: float) -> Reply:
        start, usage = message.timestamp / 1000, message.usage
        blocks: list[Block] = []
        tools: dict[int, str] = {}
        reply = Reply(
            session,
            key,
            message.model or self.model,
            start,
            end or start + message.duration_ms / 1000,
            label(message.thinking_level) if message.thinking_level else self.effort,
            blocks,
            tools,
            usage.reasoning,
            usage.output,
            STOP_BY_WORD.get(message.stop_reason, ""),
        )
        for part in message.content:
            if (kind := part.type) == "toolCall":
                tools[len(tools)] = part.name
            elif kind == "thinking":
                if (thinking := part.thinking) is None:
                    raise KeyError("thinking")
                if thinking and not (part.redacted or thinking.isspace()):
                    blocks.append(Block(len(blocks), len(thinking), 0, 0, thinking))
                elif part.redacted or part.thinking_signature not in _NOT_SIGNATURES:
                    blocks.append(Block(len(blocks), 0))
            elif kind == "text":
                add_answer(reply, part.text)
        if reply.stop == "error":
            reply.error = error_cause(message.error_message)
        return reply

    def _subagents(self, parent: Session, result: Json, entry: str) -> Iterator[Reply | Turn]:
        for number, run in enumerate(tables(table(result.get("details")).get("results"))):
            session = subagent_of(parent, f"{result.get('toolCallId')}.{number}")
            for index, message in enumerate(tables(run.get("messages"))):
                yield from self._message(session, message, f"{entry}/{index}", 0)


def _identity_without_id(message: Json) -> str:
    return f"{message['role']}/{message.get('timestamp')}"


def agent_folder() -> Path:
    return folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")


def _places() -> Iterator[Place]:
    yield Place(agent_folder() / "sessions", "*.jsonl", PiLog, depth=1)
    if flat := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        yield Place(Path(flat).expanduser(), "*.jsonl", PiLog)


AGENT = Agent(NAME, (PiLog,), _places, reasoning="text and tokens")
