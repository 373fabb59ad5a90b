"""`run`, with the checks that come before it."""

import logging
import time
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from otel_overthink.collector import run as collector
from otel_overthink.config.file import Config, load_config
from otel_overthink.config.folders import default_state_dir
from otel_overthink.count.pings import Ping
from otel_overthink.errors import UserError
from otel_overthink.export.notify.targets import targets_for
from otel_overthink.records import Session
from otel_overthink.sources.detect import UNKNOWN_FORMAT, detect
from otel_overthink.sources.reading import explain
from otel_overthink.sources.roots import roots_for
from otel_overthink.tail.files import UnreadableError

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    config = _config(args)
    if args.test_notify:
        return _test_notify(config)
    for path in args.paths or config.paths:
        _check(path)
    collector.run(config, roots_for(args.paths, config), args.state_dir or default_state_dir(), since=args.since)
    return 0


def _config(args: Namespace) -> Config:
    config = load_config(args.config, preset=args.preset)
    return replace(
        config,
        listen=args.listen or config.listen,
        notify=tuple(dict.fromkeys([*config.notify, *args.notify])),
        desktop=config.desktop and not args.no_desktop,
    )


def _test_notify(config: Config) -> int:
    if not (targets := targets_for(config, config.listen.url)):
        raise UserError("there is no desktop here and no --notify URL, so pings go to the terminal only")
    figure, advice = "this is a test", "A real ping gives the figure and its threshold here."
    ping = Ping("test", Session("otel-overthink", ""), "no model", figure, advice, time.time())
    arrived = [target.send(ping) for target in targets]
    for target, sent in zip(targets, arrived, strict=True):
        print(f"{target.name}: {'sent' if sent else 'FAILED: it cannot be reached, or refused the message'}")
    return 0 if all(arrived) else 1


def _check(path: Path) -> None:
    try:
        if not path.exists():
            log.warning("%s does not exist yet; waiting for it", path)
        elif not path.is_dir() and not detect(str(path)):
            with path.open("rb") as file:
                start = file.readline(1 << 20)
            # An empty file, or half of a first record, may still become a log.
            if start.endswith(b"\n") or start[:1] not in (b"", b"{"):
                raise UserError(f"{path}: {UNKNOWN_FORMAT}")
    except (OSError, UnreadableError) as error:
        raise UserError(f"{path}: {explain(error)}") from None
