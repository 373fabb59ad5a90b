"""The endpoint is down, slow, busy or refusing. Every span is delivered, or counted as dropped."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_overthink.export.otlp import push
from otel_overthink.store import outbox
from tests.support.logs import PiLog
from tests.support.otlp import drain, span_pusher
from tests.support.processes import free_port, wait_for

OK = (200, {}, b"")


def queue_turn(collector, home, model="m1"):
    """Three spans."""
    collector.poll()
    PiLog(home, model, clock=collector.clock).ask().reply(10, tool=None, model=model)
    collector.poll()
    collector.poll(after=1)


def books(collector):
    """Sent, waiting and dropped."""
    names = ("export_sent_spans_total", "export_backlog_spans", "export_dropped_spans_total")
    return tuple(map(collector.metrics(), names))


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_retryable_answer_backs_off_and_loses_nothing(status, home, collector, backend):
    queue_turn(collector, home)
    backend.answer, pusher = lambda body: (status, {}, b""), span_pusher(collector)
    pauses = [pusher.push() for _ in range(9)]
    assert pauses[:6] == sorted(pauses[:6])
    assert pauses[0] < 1 < 20 < pauses[-1] < 40
    assert books(collector) == (0, 3, 0)
    backend.answer = lambda body: OK
    drain(collector.start())
    assert len({request.body for request in backend.requests}) == 1
    collector.poll()
    assert books(collector) == (3, 0, 0)


@pytest.mark.parametrize(("header", "seconds"), [("45", 45), ("date", 90), ("999999", 600), ("soon", 0.5), ("²", 0.5)])
def test_retry_after_is_obeyed_within_reason(header, seconds, home, collector, backend):
    queue_turn(collector, home)
    header = formatdate(time.time() + 90, usegmt=True) if header == "date" else header
    backend.answer = lambda body: (429, {"Retry-After": header}, b"")
    assert span_pusher(collector).push() == pytest.approx(seconds, rel=0.25)


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_refused_batch_is_counted_and_blocks_nothing(status, home, collector, backend, monkeypatch):
    monkeypatch.setattr(push, "BATCH_ENTRIES", 2)
    for model in ("first", "poison", "last"):
        queue_turn(collector, home, model)
    backend.answer = lambda body: (status, {}, b"") if b"poison" in body else OK
    drain(collector)
    assert (len(backend.requests), books(collector)) == (3, (6, 0, 3))


def test_a_span_that_cannot_be_built_costs_only_itself(home, collector, backend, monkeypatch):
    for model in ("first", "poison", "last"):
        queue_turn(collector, home, model)
    build = push.spans_of
    monkeypatch.setattr(push, "spans_of", lambda e, *rest: 1 / 0 if e.session.id == "poison" else build(e, *rest))
    drain(collector)
    assert (len(backend.spans()), books(collector)) == (6, (6, 0, 3))


def test_a_batch_that_is_too_large_is_split(home, collector, backend):
    for number in range(8):
        queue_turn(collector, home, f"m{number}")
    backend.answer = lambda body: (413, {}, b"") if len(body) > 2_500 else OK
    drain(collector)
    assert (backend.requests[0].status, len(backend.spans()), books(collector)) == (413, 24, (24, 0, 0))


def test_a_partial_success_is_counted_and_not_retried(home, collector, backend):
    queue_turn(collector, home)
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    backend.answer = lambda body: (200, {}, partial.SerializeToString())
    drain(collector)
    assert (len(backend.requests), books(collector)) == (1, (2, 0, 1))


def test_a_redirect_to_a_login_page_is_no_delivery(home, collector, backend):
    queue_turn(collector, home)
    backend.answer = lambda body: (302, {"Location": "/login"}, b"")
    assert span_pusher(collector).push() > 0
    assert books(collector) == (0, 3, 0)


def test_a_slow_endpoint_gets_the_same_spans_again(home, collector, backend, monkeypatch):
    queue_turn(collector, home)
    release = threading.Event()
    backend.answer = lambda body: (release.wait(60), OK)[1]
    with monkeypatch.context() as impatient:
        impatient.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "200")
        assert span_pusher(collector).push() > 0
    release.set()
    drain(collector)
    wait_for(lambda: len(backend.spans()) == 6)
    assert (len({span.span_id for span in backend.spans()}), books(collector)) == (3, (3, 0, 0))


def test_a_full_backlog_drops_the_oldest_and_counts_them(home, collector, backend, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_ENTRIES", 4)
    for number in range(5):
        queue_turn(collector, home, f"m{number}")
    assert books(collector) == (0, 6, 9)
    drain(collector)
    assert [span.name for span in backend.spans() if "chat" in span.name] == ["chat m3", "chat m4"]
    assert collector.metrics()("export_dropped_spans_total", reason="overflow") == 9


@pytest.mark.parametrize(
    ("code", "delay", "expected"),
    [
        ("UNAVAILABLE", 0, (0, 3, 0)),
        ("RESOURCE_EXHAUSTED", 40, (0, 3, 0)),
        ("INVALID_ARGUMENT", 0, (0, 0, 3)),
    ],
)
def test_grpc_codes(code, delay, expected, home, collector, backend, monkeypatch):
    def export(request, context):
        if delay:
            status = Status()
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": delay}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode[code], "no")

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    server.start()
    queue_turn(collector, home)
    pause = span_pusher(collector).push()
    server.stop(0).wait()
    assert (pause >= delay, books(collector)) == (True, expected)


def test_an_endpoint_that_is_down_delays_no_ping_and_gets_everything_later(home, processes):
    port = free_port()
    collector = processes.collector(env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"})
    PiLog(home).ask().reply(6_000, tool=None)
    wait_for(lambda: collector.pings == ["WARN"] and "OTLP traces to" in collector.output)
    backend = processes.sink(port)
    collector.wait_metric("export_sent_spans_total", 3)
    wait_for(backend.metric_pushes)
    assert (len(backend.spans()), collector.output.count("will retry")) == (3, 2)
