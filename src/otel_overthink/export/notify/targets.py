"""The targets that a config asks for."""

from otel_overthink.core.address import Address
from otel_overthink.core.config import Config
from otel_overthink.export.notify.courier import Target
from otel_overthink.export.notify.terminal import Terminal


def targets_for(config: Config, page: Address) -> list[Target]:
    return [Terminal()]
