"""Spans and metrics over OTLP. Imported only when an endpoint is set."""
