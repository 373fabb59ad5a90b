"""Renders a snapshot as OTLP metrics, named so that the standard translation gives the Prometheus names back."""

from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_overthink.export.snapshot import Snapshot
from otel_overthink.metrics import BLOCK_CHARS, Metric
from otel_overthink.records import OWN_SCOPE

# A version here would become a label, and every firing alert would ping again after an upgrade.
_SCOPE = InstrumentationScope(OWN_SCOPE)
_CUMULATIVE = sdk.AggregationTemporality.CUMULATIVE


def metrics_of(snapshot: Snapshot, resource: Resource) -> sdk.MetricsData:
    start, now = int(min(snapshot.since, snapshot.at) * 1e9), int(snapshot.at * 1e9)
    found = []
    for metric, values in snapshot.values.items():
        points = [
            sdk.NumberDataPoint(dict(zip(metric.labels, labels, strict=True)), start, now, float(value))
            for labels, value in values.items()
        ]
        found.append(
            _named(metric, sdk.Sum(points, _CUMULATIVE, True) if metric.kind == "counter" else sdk.Gauge(points))
        )
    sizes = [
        sdk.HistogramDataPoint(
            dict(zip(BLOCK_CHARS.labels, labels, strict=True)),
            start,
            now,
            count=sum(histogram.buckets),
            sum=histogram.total,
            bucket_counts=histogram.buckets,
            explicit_bounds=snapshot.edges,
            min=None,
            max=None,
        )
        for labels, histogram in snapshot.histograms.items()
    ]
    if sizes:
        found.append(_named(BLOCK_CHARS, sdk.Histogram(sizes, _CUMULATIVE)))
    return sdk.MetricsData([sdk.ResourceMetrics(resource, [sdk.ScopeMetrics(_SCOPE, found, "")], "")])


def _named(metric: Metric, data: sdk.Sum | sdk.Gauge | sdk.Histogram) -> sdk.Metric:
    # The translation appends the unit and _total. It drops a unit in braces, and would turn "1" into _ratio.
    name = metric.name.removesuffix("_total").replace("_", ".", 1)
    for suffix, unit in (("_seconds", "s"), ("_bytes", "By")):
        if name.endswith(suffix):
            return sdk.Metric(name.removesuffix(suffix), metric.help, unit, data)
    return sdk.Metric(name, metric.help, "{char}" if name.endswith("chars") else "", data)
