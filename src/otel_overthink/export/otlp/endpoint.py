"""The standard OTEL_* variables."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from otel_overthink.errors import UserError

GRPC_PORT = 4317


class Endpoint(NamedTuple):
    """Where one signal goes, and how."""

    signal: str
    url: str
    grpc: bool
    headers: dict[str, str]
    timeout: float
    gzip: bool
    certificate: str
    client_certificate: str
    client_key: str

    def __str__(self) -> str:
        """Without the parts of a URL that can hold a secret."""
        return f"{urlsplit(self.url).netloc.rpartition('@')[2]} ({'gRPC' if self.grpc else 'HTTP'})"


def milliseconds(name: str, default: int) -> float:
    """In seconds."""
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or not int(text):
        raise UserError(f"{name} must be a whole number of milliseconds above 0, not {text!r}")
    return int(text) / 1000


def endpoint_for(signal: str) -> Endpoint | None:
    """For `traces` or `metrics`. None when that signal is off."""

    def variable(option: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{option}"
        return own if os.environ.get(own, "").strip() else f"OTEL_EXPORTER_OTLP_{option}"

    def setting(option: str, *choices: str) -> str:
        value = os.environ.get(variable(option), "").strip()
        if choices and value and value.lower() not in choices:
            raise UserError(f"{variable(option)} must be one of {', '.join(choices)}, not {value!r}")
        return value.lower() if choices else value

    def file(option: str) -> str:
        if (path := setting(option)) and not os.path.isfile(path):
            raise UserError(f"{variable(option)}: no such file: {path}")
        return path

    exporters = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER", "").lower() or "otlp"
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or "otlp" not in exporters or not (url := setting("ENDPOINT")):
        return None
    if "://" not in url:
        url = f"{'http' if setting('INSECURE', 'true', 'false') == 'true' else 'https'}://{url}"
    try:
        parts = urlsplit(url)
        port, valid = parts.port, parts.scheme in ("http", "https") and bool(parts.hostname)
    except ValueError:
        port, valid = None, False
    if not valid:
        raise UserError(f"{variable('ENDPOINT')} must be a URL such as http://localhost:4318")
    protocol = setting("PROTOCOL", "grpc", "http/protobuf")
    grpc = protocol == "grpc" or (not protocol and port == GRPC_PORT)
    if not grpc and variable("ENDPOINT") == "OTEL_EXPORTER_OTLP_ENDPOINT":
        url = f"{url.rstrip('/')}/v1/{signal}"
    return Endpoint(
        signal,
        url,
        grpc,
        dict(parse_env_headers(setting("HEADERS"), liberal=True)),
        milliseconds(variable("TIMEOUT"), 10_000),
        setting("COMPRESSION", "gzip", "none") == "gzip",
        file("CERTIFICATE"),
        file("CLIENT_CERTIFICATE"),
        file("CLIENT_KEY"),
    )
