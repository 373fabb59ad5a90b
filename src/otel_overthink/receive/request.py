"""Reduces the spans of one request to what the store needs."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from otel_overthink.agents.fields import MAX_TIME
from otel_overthink.count.repetition import examine, forget_text
from otel_overthink.names import aliased_model, label
from otel_overthink.receive.conventions import conversation_in, fill_reply, is_model_call, role_in
from otel_overthink.receive.wire import Span
from otel_overthink.records import NO_SESSION, OWN_SCOPE, SPAN_AGENT, Received, Reply, Skipped, key_of

_TRACE_ID, _SPAN_ID = re.compile(r"(?!0+$)[0-9a-f]{32}"), re.compile(r"(?!0+$)[0-9a-f]{16}")


class Request(NamedTuple):
    """What one request held."""

    spans: list[Received]
    damaged: list[Skipped]  # model calls that count by their tokens alone
    rejected: int  # for want of valid ids


def read_request(spans: Iterable[Span], aliases: Mapping[str, str], now: float) -> Request:
    found, damaged, rejected = [], [], 0
    for span in spans:
        if span.scope == OWN_SCOPE:
            continue
        if not (_TRACE_ID.fullmatch(span.trace) and _SPAN_ID.fullmatch(span.id)):
            rejected += 1
            continue
        key, end, reply = _key(span.trace, span.id), _seconds(span.end_ns) or now, None
        if is_model_call(span.attributes):
            reply = Reply(NO_SESSION, key, "", min(_seconds(span.start_ns) or end, end), end)
            if not fill_reply(reply, span):
                damaged.append(Skipped(SPAN_AGENT, key_of(f"{key}/output"), "damaged"))
            reply.model = aliased_model(reply.model, aliases)
            examine(reply)
            forget_text(reply)
        found.append(
            Received(
                key,
                _key(span.trace, span.parent) if _SPAN_ID.fullmatch(span.parent) else 0,
                span.trace,
                end,
                role_in(span.attributes) or (role_in(span.resource) if reply else ""),
                conversation_in(span.attributes) or conversation_in(span.resource),
                label(span.resource.get("service.name")),
                reply,
            )
        )
    return Request(found, damaged, rejected)


def _key(trace: str, span: str) -> int:
    return key_of(f"{SPAN_AGENT}/{trace}/{span}")


def _seconds(nanoseconds: int) -> float:
    return nanoseconds / 1e9 if nanoseconds < MAX_TIME * 1e9 else 0
