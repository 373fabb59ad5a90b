from collections.abc import Callable, Sequence
from typing import NamedTuple

from otel_overthink.core.config import Config


class Terms(NamedTuple):
    """How this run treats what it counts."""

    config: Config
    targets: Sequence[str] = ()  # where pings go
    export_since: float | None = None  # None while spans are off
    on_ping: Callable[[], None] = lambda: None
