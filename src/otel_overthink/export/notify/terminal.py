import time
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from otel_overthink.count.pings import Ping

_COLOURS = {"warn": "bold yellow", "alert": "bold red", "critical": "bold white on red"}


class Terminal:
    """Prints each ping."""

    id = name = "terminal"

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)

    def send(self, ping: Ping) -> bool:
        line = Text.assemble(
            (time.strftime("%H:%M:%S ", time.localtime(ping.at)), "dim"),
            (ping.headline, _COLOURS.get(ping.kind, "bold magenta")),
            f" {ping.who}: {ping.figure}. {ping.advice} ",
            (f"[session {ping.session.id}]", "dim"),
        )
        # Nobody may be reading any more, and that must not stop the other targets.
        with suppress(OSError, SystemExit):
            self._console.print(line)
        return True
