"""Grok: `updates.jsonl` holds a short summary of each thought, and one token total for each turn."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from otel_overthink.agents.fields import count, neighbour, session_of, stop_of, table, text, when
from otel_overthink.agents.reader import Agent, Found, Json, LineReader, Place, folder_from
from otel_overthink.names import label
from otel_overthink.records import CHARS_PER_TOKEN, Block, Reply, Session, Turn, key_of

NAME = "grok"
_THOUGHT, _ANSWER, _CALL, _PROMPT = "agent_thought_chunk", "agent_message_chunk", "tool_call", "user_message_chunk"


class GrokLog(LineReader):
    name = family = NAME

    folder: str = ""
    model: str = ""
    last_kind: str = ""
    last_event: int = 0
    previous: float = 0

    reply_key: int = 0
    reply_chars: int = 0
    stream: float = 0
    # A flush can split a thought, so adjacent lines are one block.
    block_key: int = 0
    block_chars: int = 0
    block_is_blank: bool = True

    turn_replies: int = 0
    turn_tokens: int = 0  # estimated from the earlier replies' summaries, and so already counted

    @classmethod
    def begin(cls, path: Path, earlier: Self | None) -> Self:
        summary = neighbour(path.with_name("summary.json"))
        return cls(label(unquote(path.parent.parent.name), limit=1000), label(summary.get("current_model_id")))

    @staticmethod
    def recognises(record: Json) -> bool:
        return "sessionUpdate" in table(table(record.get("params")).get("update"))

    def read(self, record: Json) -> Found:
        if not self.recognises(record):
            return
        params = record["params"]
        update, meta = params["update"], table(params.get("_meta"))
        kind, at = update["sessionUpdate"], when(meta.get("agentTimestampMs")) or when(record.get("timestamp"))
        session = session_of(NAME, params["sessionId"], self.folder)
        key = key_of(f"grok/{meta.get('eventId') or (session.id, self.last_event)}/{at}")
        if key == self.last_event:
            return
        if kind == _PROMPT:
            self.model = label(table(update.get("_meta")).get("modelId")) or self.model
            if self.last_kind != _PROMPT:
                self.reply_key = self.reply_chars = self.turn_replies = self.turn_tokens = 0
                yield Turn(session, key, at)
        elif kind in (_THOUGHT, _ANSWER, _CALL):
            yield self._output(session, key, update, when(meta.get("streamStartMs")), at)
        elif kind == "turn_completed":
            yield from self._end_turn(session, key, update, at)
        elif kind != "tool_call_update":
            return
        self.last_kind, self.last_event, self.previous = kind, key, at

    def _output(self, session: Session, key: int, update: Json, stream: float, at: float) -> Reply:
        kind = update["sessionUpdate"]
        after_tools = kind != _CALL and self.last_kind.startswith(_CALL)
        if not self.reply_key or after_tools or (stream and stream != self.stream):
            self._count_reply()
            self.reply_key, self.stream, self.last_kind = key, stream, ""
            self.turn_replies += 1
        reply = Reply(session, self.reply_key, self.model, stream or self.previous, at)
        words = text(table(update.get("content")).get("text"))
        if kind == _CALL:
            reply.tools[key_of(f"{update.get('toolCallId') or key}")] = "tool"  # its title can quote the arguments
        elif kind == _ANSWER:
            reply.answered = bool(words.strip())
        else:
            if self.last_kind != _THOUGHT:
                self.block_key, self.block_chars, self.block_is_blank = key, 0, True
            counted = 0 if self.block_is_blank else self.block_chars
            self.block_chars += len(words)
            self.block_is_blank = self.block_is_blank and not words.strip()
            if not self.block_is_blank:
                self.reply_chars += self.block_chars - counted
                reply.blocks.append(Block(self.block_key, self.block_chars, text=words))
        return reply

    def _count_reply(self) -> None:
        self.turn_tokens += -(-self.reply_chars // CHARS_PER_TOKEN)
        self.reply_chars = 0

    def _end_turn(self, session: Session, key: int, update: Json, at: float) -> Iterator[Reply]:
        self._count_reply()
        if self.reply_key:
            stop = stop_of(update.get("stop_reason")) or "stop"
            yield Reply(session, self.reply_key, self.model, at, at, stop=stop)
        rest = count(table(update.get("usage")).get("reasoningTokens")) - self.turn_tokens
        if rest > 0:
            hidden = [] if self.turn_tokens else [Block(0, 0)]
            replies = max(self.turn_replies, 1)
            yield Reply(session, key, self.model, at, at, "", hidden, {}, rest, stop="stop", totals_replies=replies)
        self.reply_key = self.turn_replies = self.turn_tokens = 0


def _places() -> list[Place]:
    return [Place(folder_from("GROK_HOME", "~/.grok") / "sessions", "updates.jsonl", GrokLog, depth=2)]


AGENT = Agent(NAME, (GrokLog,), _places, reasoning="summaries, and tokens for each turn")
