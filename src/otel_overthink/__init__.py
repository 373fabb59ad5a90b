"""Warns when a model overthinks. The only public Python API is `otel_overthink.policy`."""

__version__ = "0.1.0"
APP = "otel-overthink"
SERVER_FILE = "contact.json"  # in the state folder; installed add-ons read it under this name
