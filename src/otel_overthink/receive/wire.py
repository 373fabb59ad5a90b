"""Decodes an OTLP trace request, in either encoding, into plain spans."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from otel_overthink.agents.fields import table, tables, text
from otel_overthink.tail.jsontext import parse

Attributes = dict[str, Any]


class Span(NamedTuple):
    """Ids are lower-case hex, and not yet checked."""

    trace: str
    id: str
    parent: str
    start_ns: int
    end_ns: int
    error: str | None  # the status message of a span that failed
    attributes: Attributes
    resource: Attributes
    scope: str


class MalformedError(Exception):
    """Its message never quotes the request."""


def from_protobuf(body: bytes) -> Iterator[Span]:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise MalformedError("the body is not an OTLP trace request in protobuf, or is nested too deeply") from None
    for group in request.resource_spans:
        resource = {pair.key: _protobuf_value(pair.value) for pair in group.resource.attributes}
        for scoped in group.scope_spans:
            for span in scoped.spans:
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None,
                    {pair.key: _protobuf_value(pair.value) for pair in span.attributes},
                    resource,
                    scoped.scope.name,
                )


def _protobuf_value(value: AnyValue) -> object:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _protobuf_value(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind) if kind else None


# OTLP's JSON has hex ids where protobuf's own mapping has base64, so protobuf's parser cannot read it.
# Any field may be null.
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0)] | None


class _JsonSpan(msgspec.Struct, rename="camel"):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: _Nanoseconds = None
    end_time_unix_nano: _Nanoseconds = None
    status: Any = None
    attributes: Any = None


class _JsonScope(msgspec.Struct):
    scope: Any = None
    spans: list[_JsonSpan] | None = None


class _JsonGroup(msgspec.Struct, rename="camel"):
    resource: Any = None
    scope_spans: list[_JsonScope] | None = None


class _JsonRequest(msgspec.Struct, rename="camel"):
    resource_spans: list[_JsonGroup] | None = None


def from_json(body: bytes) -> Iterator[Span]:
    try:
        for group in msgspec.convert(parse(body), _JsonRequest, strict=False).resource_spans or ():
            resource = _json_pairs(table(group.resource).get("attributes"))
            for scoped in group.scope_spans or ():
                for span in scoped.spans or ():
                    status = table(span.status)
                    failed = status.get("code") in (Status.STATUS_CODE_ERROR, "STATUS_CODE_ERROR")
                    yield Span(
                        (span.trace_id or "").lower(),
                        (span.span_id or "").lower(),
                        (span.parent_span_id or "").lower(),
                        span.start_time_unix_nano or 0,
                        span.end_time_unix_nano or 0,
                        text(status.get("message")) if failed else None,
                        _json_pairs(span.attributes),
                        resource,
                        text(table(scoped.scope).get("name")),
                    )
    except RecursionError:
        raise MalformedError("the body is nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise MalformedError(f"the body is not an OTLP trace request in JSON: {error}") from None


def _json_pairs(pairs: object) -> Attributes:
    return {text(pair.get("key")): _json_value(table(pair.get("value"))) for pair in tables(pairs)}


def _json_value(value: dict[str, Any]) -> object:
    if "arrayValue" in value:
        return [_json_value(item) for item in tables(table(value["arrayValue"]).get("values"))]
    if "kvlistValue" in value:
        return _json_pairs(table(value["kvlistValue"]).get("values"))
    if isinstance(digits := value.get("intValue"), str):
        with suppress(ValueError):
            return int(digits)
    return next(iter(value.values()), None)
