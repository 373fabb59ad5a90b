"""The targets that a config asks for, besides the terminal."""

import sys

from otel_overthink.config.file import Config
from otel_overthink.export.notify.desktop import Desktop, MacDesktop, has_desktop
from otel_overthink.export.notify.notifier import Target


def targets_for(config: Config, page: str) -> list[Target]:
    targets: list[Target] = []
    if config.desktop and has_desktop():
        targets.append(MacDesktop(page) if sys.platform == "darwin" else Desktop(page))
    if config.notify:
        from otel_overthink.export.notify.services import Service  # Apprise is slow to import

        targets += [Service(url, number, page) for number, url in enumerate(config.notify, 1)]
    return targets
