"""Warns when a model overthinks. The only public Python API is `otel_overthink.policy`."""

__version__ = "0.1.0"
APP = "otel-overthink"
