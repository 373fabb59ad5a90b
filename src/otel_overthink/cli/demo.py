"""`demo`: the real collector, on invented sessions in a scratch folder."""

import logging
import os
import tempfile
import threading
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from otel_overthink import demo as sessions
from otel_overthink.collector.run import run
from otel_overthink.config.address import Address
from otel_overthink.config.file import Config, load_config
from otel_overthink.sources.roots import roots_for

log = logging.getLogger(__name__)


def demo(args: Namespace) -> None:
    # Invented figures must reach no real backend or chat room, and a real collector may hold the usual port.
    os.environ["OTEL_SDK_DISABLED"] = "true"
    own = load_config(args.config, preset=args.preset)
    listen = args.listen or Address("127.0.0.1", 0)
    config = Config(own.rules, listen=listen, desktop=own.desktop and not args.no_desktop)
    with tempfile.TemporaryDirectory(prefix="otel-overthink-demo-", ignore_cleanup_errors=True) as scratch:
        logs = Path(scratch, "logs")
        logs.mkdir()
        sessions.write_history(logs)

        def play() -> None:
            log.info(
                "open the address above; three invented sessions now run for %.0f s", sessions.LIVE_SECONDS / args.speed
            )
            with suppress(FileNotFoundError):  # stopped halfway
                sessions.play(logs, args.speed)
                log.info("the demo has played; the page stays up until Ctrl-C")

        player = threading.Thread(target=play, name="demo", daemon=True)
        run(config, roots_for([logs], config), Path(scratch, "state"), on_ready=player.start)
