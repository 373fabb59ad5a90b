"""Claude Code: one line for each content block of a reply. A fork copies its history with no marker."""

import re
from pathlib import Path
from typing import Self

from otel_overthink.agents.claude_line import Line, decode_line, from_json
from otel_overthink.agents.fields import (
    MAX_TIME,
    STOP_BY_WORD,
    add_answer,
    add_thinking,
    session_of,
    subagent_of,
    table,
    tables,
    text,
    when,
)
from otel_overthink.agents.reader import Agent, Found, Json, LineReader, Place, folder_from
from otel_overthink.core.names import label
from otel_overthink.core.records import NO_SESSION, Reply, Session, Turn, key_of
from otel_overthink.core.trouble import error_cause

NAME = "claude-code"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MADE_UP = "<synthetic>"  # the model of a message that Claude Code wrote itself
_NOT_TYPED = ("<command-", "<local-command-", "<task-notification>", "<bash-", "[Request interrupted")
_BOOKKEEPING = ("api-request", "file-history-", "queue-operation", "permission-mode", "last-prompt", "cost-state")


class ClaudeLog(LineReader):
    name = NAME
    skipped_lines = re.compile(
        rb'\{[^{]{0,600}+\{"role":"user","content":\[\{"tool_use_id":"[^"]*+","type":"tool_result"'
    )

    file_id: str = ""  # a fork's copied lines can carry the old session's id
    session: Session = NO_SESSION
    agent_id: str = ""
    model: str = ""
    previous: float = 0

    @classmethod
    def begin(cls, path: Path, earlier: Self | None) -> Self:
        return cls(path.stem if _UUID.fullmatch(path.stem) else "")

    @staticmethod
    def family(path: Path) -> Path:
        return next((folder.parent.parent for folder in path.parents[:3] if folder.name == "subagents"), path.parent)

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = text(record.get("type"))
        if kind in ("user", "assistant"):
            return "uuid" in record and "content" in table(record.get("message"))
        known = kind in ("attachment", "progress", "system", "summary", "mode") or kind.endswith("-title")
        return kind.startswith(_BOOKKEEPING) or (known and "sessionId" in record and "systemPayload" not in record)

    def shortcut(self, line: bytes) -> Reply | None:
        found = decode_line(line)
        at = found.timestamp.timestamp()
        same_session = self.session.id and found.agent_id == self.agent_id
        if not (same_session and 0 < at < MAX_TIME) or found.message.model == _MADE_UP:
            return None
        start, self.previous = self.previous, at
        return self._reply(found, start, at)

    def read(self, record: Json) -> Found:
        kind = record.get("type")
        if kind != "assistant" and kind != "user":
            return ()
        at, agent_id = when(record.get("timestamp")), label(record.get("agentId"))
        if not self.session.id or agent_id != self.agent_id:
            main = session_of(NAME, self.file_id or record["sessionId"], self.session.folder or record.get("cwd"))
            self.session, self.agent_id = subagent_of(main, agent_id) if agent_id else main, agent_id
        start, self.previous = self.previous, at
        if kind == "user":
            typed = not agent_id and _is_typed(record)
            return (Turn(self.session, key_of(f"claude-code/{record['uuid']}"), at),) if typed else ()
        if record["message"].get("model") != _MADE_UP:
            return (self._reply(from_json(record), start, at),)
        if not record.get("isApiErrorMessage"):
            return ()
        cause = error_cause(record["message"].get("content"), record.get("apiErrorStatus"))
        key = key_of(f"claude-code/{record['uuid']}")
        return (Reply(self.session, key, self.model, start, at, stop="error", error=cause),)

    def _reply(self, line: Line, start: float, at: float) -> Reply:
        message, usage = line.message, line.message.usage
        self.model = label(message.model)
        reply = Reply(
            self.session,
            key_of(f"claude-code/{message.id or line.uuid}/{line.request_id}"),
            self.model,
            start,
            at,
            line.effort and label(line.effort),
            [],
            {},
            usage.output_tokens_details.thinking_tokens,
            usage.output_tokens,
            STOP_BY_WORD.get(message.stop_reason or "", ""),
        )
        for index, part in enumerate(message.content):
            if part.type == "tool_use":
                reply.tools[key_of(part.id or line.uuid)] = part.name
            elif part.type == "text":
                add_answer(reply, part.text)
            elif part.type in ("thinking", "redacted_thinking"):
                began = at - line.thinking_ms / 1000 if line.thinking_ms else 0
                add_thinking(reply, part.thinking, sealed=True, key=key_of(f"{line.uuid}/{index}"), start=began, end=at)
                if began and not 0 < reply.start < began:
                    reply.start = began
        return reply


def _is_typed(record: Json) -> bool:
    if record.get("isMeta") or record.get("isCompactSummary") or record.get("isSidechain"):
        return False
    content = record["message"]["content"]
    parts = tables(content)
    if record.get("promptSource") == "system" or any(part.get("type") == "tool_result" for part in parts):
        return False
    return not text(parts[0].get("text") if parts else content).startswith(_NOT_TYPED)


def _places() -> list[Place]:
    return [Place(folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / "projects", "*.jsonl", ClaudeLog, depth=5)]


AGENT = Agent(
    NAME,
    (ClaudeLog,),
    _places,
    reasoning="tokens and time; no text by default",
    setting='"showThinkingSummaries": true in settings.json gives summaries',
)
