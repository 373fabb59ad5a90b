"""Warns when a model overthinks. The public Python API is `otel_overthink.policy` and `otel_overthink.plugin`."""

__version__ = "0.1.0"
APP = "otel-overthink"
SERVER_FILE = "contact.json"  # in the state folder; installed add-ons read it under this name
