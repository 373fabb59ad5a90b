"""Starts every part of the collector, and stops them on a signal."""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from otel_overthink.collector.engine import Engine
from otel_overthink.collector.loop import Loop
from otel_overthink.collector.progress import StartupReport
from otel_overthink.core.config import Config
from otel_overthink.core.errors import UserError
from otel_overthink.export.notify.courier import Courier
from otel_overthink.export.notify.targets import targets_for
from otel_overthink.export.notify.terminal import Terminal
from otel_overthink.export.otlp.endpoint import Endpoint, endpoint_for
from otel_overthink.sources.roots import Root
from otel_overthink.sources.workers import collect_garbage_rarely
from otel_overthink.store import outbox
from otel_overthink.store.database import Store, StoreError, get_meta
from otel_overthink.store.terms import Terms
from otel_overthink.web.server import Server

log = logging.getLogger(__name__)
STOP_SECONDS = 0.7


def run(
    config: Config,
    roots: Sequence[Root],
    state_dir: Path,
    *,
    since: float | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    traces, metrics = endpoint_for("traces"), endpoint_for("metrics")
    if since is not None and not traces:
        raise UserError("--since sends history as spans, so it needs OTEL_EXPORTER_OTLP_ENDPOINT")
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(state_dir)))
        server = stack.enter_context(closing(Server(config, state_dir)))
        targets = [Terminal(), *targets_for(config, server.address.url)]
        couriers = [Courier(store, target) for target in targets]
        on_ping: list[Callable[[], None]] = [courier.wake for courier in couriers]
        on_sweep: list[Callable[[], None]] = []
        export_since, store_id = _prepare_export(store, since)
        terms = Terms(config, [t.id for t in targets], export_since if traces else None, lambda: _call(on_ping))
        engine = stack.enter_context(closing(Engine(store, terms, roots)))
        report = StartupReport(engine, on_ready)
        loop = Loop(engine, lambda: _call([*on_sweep, report.update]))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, loop.stop)

        server.start(store, terms, lambda: engine.health)
        log.info("listening on %s (the live page, and /metrics); store in %s", server.address.url, state_dir)
        for courier in couriers:
            courier.start()
        if len(targets) > 1:
            log.info("pings also go to: %s", ", ".join(target.name for target in targets[1:]))
        if traces:
            on_sweep.append(_push_spans(traces, store_id, engine))
        if metrics:
            on_ping.append(push_now := _push_metrics(metrics, store_id, engine))
            report.also_when_ready(push_now)
        collect_garbage_rarely()
        loop.run()

        deadline = time.monotonic() + STOP_SECONDS
        for courier in couriers:
            courier.stop(deadline)


def _call(functions: Sequence[Callable[[], None]]) -> None:
    for function in functions:
        function()


def _prepare_export(store: Store, since: float | None) -> tuple[float, str]:
    """The time from which replies become spans, and the store's id."""
    try:
        with store.write() as db:
            if since is not None:
                outbox.queue_history(db, since)
            created = get_meta(db, "created")
            return min(created, created if since is None else since), get_meta(db, "id")
    except StoreError as error:
        if not store.damaged:
            raise UserError(str(error)) from None
    store.rebuild()
    return _prepare_export(store, since)


def _push_spans(endpoint: Endpoint, store_id: str, engine: Engine) -> Callable[[], None]:
    from otel_overthink.export.otlp.push import SpanPusher, resource_for

    pusher = SpanPusher(endpoint, resource_for(store_id), engine.store, engine.terms.config.rules)
    pusher.start()
    log.info("sending spans to %s", endpoint)
    return pusher.wake


def _push_metrics(endpoint: Endpoint, store_id: str, engine: Engine) -> Callable[[], None]:
    from otel_overthink.export.otlp.push import MetricPusher, resource_for

    pusher = MetricPusher(endpoint, resource_for(store_id), engine.snapshot)
    pusher.start()
    log.info("sending metrics to %s", endpoint)
    return pusher.wake
