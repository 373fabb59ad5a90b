import pytest

from otel_overthink.errors import UserError
from otel_overthink.export.otlp.endpoint import endpoint_for


@pytest.fixture
def otlp(monkeypatch):
    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(name if name.startswith("OTEL_") else f"OTEL_EXPORTER_OTLP_{name}", value)

    return set_variables


def test_it_is_off_without_an_endpoint_or_when_disabled(otlp):
    assert endpoint_for("traces") is None
    otlp(ENDPOINT="http://gateway:4318/", OTEL_METRICS_EXPORTER="none")
    assert (endpoint_for("traces").url, endpoint_for("metrics")) == ("http://gateway:4318/v1/traces", None)
    otlp(OTEL_SDK_DISABLED="True")
    assert endpoint_for("traces") is None


def test_a_signals_own_variables_win(otlp):
    otlp(
        ENDPOINT="https://a:4317",
        TRACES_ENDPOINT="http://user:secret@b/in",
        TRACES_TIMEOUT="500",
        HEADERS="X-Key=a%20b",
    )
    traces, metrics = endpoint_for("traces"), endpoint_for("metrics")
    assert (traces.url, traces.grpc, traces.timeout, str(traces)) == ("http://user:secret@b/in", False, 0.5, "b (HTTP)")
    assert (metrics.url, metrics.grpc, metrics.timeout, metrics.headers) == (
        "https://a:4317",
        True,
        10,
        {"x-key": "a b"},
    )


@pytest.mark.parametrize(
    "wrong", [{"PROTOCOL": "http/json"}, {"TIMEOUT": "5s"}, {"ENDPOINT": "ftp://a"}, {"CERTIFICATE": "x"}]
)
def test_a_wrong_value_names_its_variable(otlp, wrong):
    otlp(**{"ENDPOINT": "http://a"} | wrong)
    with pytest.raises(UserError, match=f"OTEL_EXPORTER_OTLP_{next(iter(wrong))}"):
        endpoint_for("traces")
