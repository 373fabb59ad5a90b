"""Sends one encoded request. The SDK's exporters say only "failed", but a queue must tell a 400 from a 503."""

import gzip
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from otel_overthink import __version__
from otel_overthink.export.otlp.endpoint import Endpoint

_USER_AGENT = f"otel-overthink/{__version__}"
_GRPC_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
# From the OTLP specification.
_RETRY_HTTP = (429, 502, 503, 504)
_RETRY_GRPC = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")


class Answer(NamedTuple):
    outcome: Literal["accepted", "retry", "rejected", "split"]  # split: smaller batches may get through
    why: str = ""
    body: bytes = b""
    retry_after: float = 0


Sender = Callable[[bytes], Answer]


def sender_for(endpoint: Endpoint) -> Sender:
    return _grpc_sender(endpoint) if endpoint.grpc else _http_sender(endpoint)


def _http_sender(endpoint: Endpoint) -> Sender:
    import requests

    session = requests.Session()
    session.headers.update({"User-Agent": _USER_AGENT, **endpoint.headers, "Content-Type": "application/x-protobuf"})
    if endpoint.gzip:
        session.headers["Content-Encoding"] = "gzip"
    if endpoint.client_certificate:
        session.cert = (endpoint.client_certificate, endpoint.client_key or endpoint.client_certificate)

    def send(request: bytes) -> Answer:
        data = gzip.compress(request, 5) if endpoint.gzip else request
        try:
            reply = session.post(endpoint.url, data, timeout=endpoint.timeout, verify=endpoint.certificate or True)
        except requests.RequestException as error:
            return Answer("retry", type(error).__name__)
        why = f"HTTP {reply.status_code}"
        if reply.status_code in _RETRY_HTTP:
            return Answer("retry", why, retry_after=_retry_after(reply.headers.get("Retry-After", "")))
        if reply.request.method != "POST":  # such as a hotel's login page, which never saw the request
            return Answer("retry", f"HTTP {reply.history[0].status_code}")
        if reply.status_code < 300:
            return Answer("accepted", body=reply.content)
        return Answer("split" if reply.status_code == 413 else "rejected", why)

    return send


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _grpc_sender(endpoint: Endpoint) -> Sender:
    import grpc
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status

    parts = urlsplit(endpoint.url)
    options = [("grpc.primary_user_agent", _USER_AGENT), ("grpc.max_reconnect_backoff_ms", 5_000)]
    compression = grpc.Compression.Gzip if endpoint.gzip else None
    if parts.scheme == "https":
        paths = (endpoint.certificate, endpoint.client_key, endpoint.client_certificate)
        credentials = grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))
        channel = grpc.secure_channel(parts.netloc, credentials, options, compression)
    else:
        channel = grpc.insecure_channel(parts.netloc, options, compression)
    export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_GRPC_METHODS[endpoint.signal])

    def send(request: bytes) -> Answer:
        try:
            return Answer("accepted", body=export(request, endpoint.timeout, tuple(endpoint.headers.items())))
        except grpc.RpcError as error:
            code, retry = error.code().name, RetryInfo()
            trailers = dict(error.trailing_metadata() or ())  # type: ignore[arg-type, var-annotated]
            details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
            throttled = any(detail.Unpack(retry) for detail in details)
        if code in _RETRY_GRPC or (code == "RESOURCE_EXHAUSTED" and throttled):
            return Answer("retry", code, retry_after=retry.retry_delay.ToNanoseconds() / 1e9)
        return Answer("split" if code == "RESOURCE_EXHAUSTED" else "rejected", code)

    return send
