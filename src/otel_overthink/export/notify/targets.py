"""The terminal, and the other targets that a config asks for."""

import sys
import time
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from otel_overthink.config.file import Config
from otel_overthink.count.events import Ping
from otel_overthink.export.notify.desktop import Desktop, MacDesktop, has_desktop
from otel_overthink.export.notify.notifier import Target

_COLOURS = {"warn": "bold yellow", "alert": "bold red", "critical": "bold white on red"}


def targets_for(config: Config, page: str) -> list[Target]:
    targets: list[Target] = []
    if config.desktop and has_desktop():
        targets.append(MacDesktop(page) if sys.platform == "darwin" else Desktop(page))
    if config.notify:
        from otel_overthink.export.notify.services import Service  # Apprise is slow to import

        targets += [Service(url, number, page) for number, url in enumerate(config.notify, 1)]
    return targets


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
