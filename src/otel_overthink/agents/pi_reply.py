"""The fields that matter in a reply of Pi's.

Replies are most of the work of reading a history. Decoding a line straight into these types skips the tool
arguments and checks each value in C. A line that does not fit takes the usual way, through `from_json`.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from otel_overthink.agents.fields import MAX_TIME, Count, Name, count, table, text, when
from otel_overthink.agents.reader import Json
from otel_overthink.core.names import label


class Part(Struct, rename="camel", gc=False):
    type: str = ""
    thinking: str | None = None
    thinking_signature: str = ""
    redacted: bool = False
    text: str = ""
    name: Name = ""


class Usage(Struct, frozen=True, gc=False):
    reasoning: Count = 0
    output: Count = 0


class Message(Struct, rename="camel", gc=False):
    role: Literal["assistant"]
    content: list[Part]
    timestamp: Annotated[float, Meta(gt=MAX_TIME, lt=MAX_TIME * 1000)]  # milliseconds
    model: str = ""
    thinking_level: str = ""
    usage: Usage = Usage()
    stop_reason: str = ""
    error_message: str = ""
    duration_ms: Count = 0


class Entry(Struct, gc=False):
    type: Literal["message"]
    id: str
    timestamp: Annotated[datetime, Meta(tz=True)]
    message: Message


decode_entry = json.Decoder(Entry).decode


def from_json(message: Json) -> Message:
    usage = table(message.get("usage"))
    return Message(
        "assistant",
        [_part(part) for part in message["content"]],
        when(message.get("timestamp")) * 1000,
        text(message.get("model")),
        text(message.get("thinkingLevel")),
        Usage(count(usage.get("reasoning")), count(usage.get("output"))),
        text(message.get("stopReason")),
        text(message.get("errorMessage")),
        count(message.get("durationMs")),
    )


def _part(part: Json) -> Part:
    return Part(
        text(part.get("type")),
        text(part["thinking"]) if "thinking" in part else None,
        text(part.get("thinkingSignature")),
        bool(part.get("redacted")),
        text(part.get("text")),
        label(part.get("name")),
    )
