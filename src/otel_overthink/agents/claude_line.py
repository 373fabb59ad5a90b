"""The fields that matter in an assistant line of Claude Code's. As in `pi_reply`, the types make decoding quick."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, json

from otel_overthink.agents.fields import Count, Name, count, table, text, when
from otel_overthink.agents.reader import Json
from otel_overthink.core.names import label


class Part(Struct, gc=False):
    type: str
    thinking: str = ""
    text: str = ""
    id: str = ""
    name: Name = ""


class Details(Struct, frozen=True, gc=False):
    thinking_tokens: Count = 0


class Usage(Struct, frozen=True, gc=False):
    output_tokens: Count = 0
    output_tokens_details: Details = Details()


class Message(Struct, gc=False):
    content: list[Part]
    id: str = ""
    model: str = ""
    stop_reason: str | None = None
    usage: Usage = Usage()


class Line(Struct, rename="camel", gc=False):
    type: Literal["assistant"]
    uuid: str
    timestamp: Annotated[datetime, Meta(tz=True)]
    message: Message
    request_id: str = ""
    agent_id: str = ""
    effort: str = ""
    thinking_ms: Count = field(default=0, name="thinkingDurationMs")


decode_line = json.Decoder(Line).decode


def from_json(record: Json) -> Line:
    message = record["message"]
    usage = table(message.get("usage"))
    details = Details(count(table(usage.get("output_tokens_details")).get("thinking_tokens")))
    parts = [
        Part(p["type"], text(p.get("thinking")), text(p.get("text")), text(p.get("id")), label(p.get("name")))
        for p in message["content"]
    ]
    return Line(
        "assistant",
        f"{record['uuid']}",
        datetime.fromtimestamp(when(record.get("timestamp")), UTC),
        Message(
            parts,
            text(message.get("id")),
            text(message.get("model")),
            text(message.get("stop_reason")),
            Usage(count(usage.get("output_tokens")), details),
        ),
        text(record.get("requestId")),
        text(record.get("agentId")),
        text(record.get("effort")),
        count(record.get("thinkingDurationMs")),
    )
