"""Claude Code: one line for each content block of a reply. A fork copies its history with no marker."""

import re
from pathlib import Path
from typing import Self

from otel_overthink.agents.fields import (
    add_answer,
    add_thinking,
    count,
    session_of,
    stop_of,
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

    def read(self, record: Json) -> Found:
        kind = record.get("type")
        if kind != "assistant" and kind != "user":
            return ()
        at, agent_id = when(record.get("timestamp")), label(record.get("agentId"))
        if not self.session.id or agent_id != self.agent_id:
            main = session_of(NAME, self.file_id or record["sessionId"], self.session.folder or record.get("cwd"))
            self.session, self.agent_id = subagent_of(main, agent_id) if agent_id else main, agent_id
        start, self.previous = self.previous, at
        if kind == "assistant":
            return self._reply(record, start, at)
        if not agent_id and _is_typed(record):
            return (Turn(self.session, key_of(f"claude-code/{record['uuid']}"), at),)
        return ()

    def _reply(self, record: Json, start: float, at: float) -> Found:
        message, line = record["message"], record["uuid"]
        made_up = message.get("model") == "<synthetic>"
        if made_up and not record.get("isApiErrorMessage"):
            return ()
        if not made_up:
            self.model = label(message.get("model"))
        key = key_of(f"claude-code/{message.get('id') or line}/{record.get('requestId')}")
        reply = Reply(self.session, key, self.model, start, at, label(record.get("effort")))
        if made_up:
            reply.stop, reply.error = "error", error_cause(message.get("content"), record.get("apiErrorStatus"))
            return (reply,)
        usage = table(message.get("usage"))
        reply.reported_tokens = count(table(usage.get("output_tokens_details")).get("thinking_tokens"))
        reply.output_tokens = count(usage.get("output_tokens"))
        reply.stop = stop_of(message.get("stop_reason"))
        for index, part in enumerate(message["content"]):
            kind = part["type"]
            if kind == "tool_use":
                reply.tools[key_of(f"{part.get('id') or line}")] = label(part.get("name"))
            elif kind == "text":
                add_answer(reply, part.get("text"))
            elif kind in ("thinking", "redacted_thinking"):
                began = at - duration / 1000 if (duration := count(record.get("thinkingDurationMs"))) else 0
                add_thinking(
                    reply, part.get("thinking"), sealed=True, key=key_of(f"{line}/{index}"), start=began, end=at
                )
                if began and not 0 < reply.start < began:
                    reply.start = began
        return (reply,)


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
