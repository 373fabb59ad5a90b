"""Reads the logs for a report, with progress and warnings on stderr."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from otel_overthink.core.config import Config
from otel_overthink.core.errors import UserError
from otel_overthink.core.names import label
from otel_overthink.sources.roots import roots_for
from otel_overthink.sources.survey import Counted, Result, find_logs, survey
from otel_overthink.sources.workers import collect_garbage_rarely

log = logging.getLogger(__name__)
MAX_WARNINGS = 10
T = TypeVar("T")


def read_history(
    paths: Sequence[Path], config: Config, fold: Callable[[Counted], T], *, quick: bool = True
) -> list[Result[T]]:
    collect_garbage_rarely()
    logs, problems = find_logs(roots_for(paths, config), must_exist=bool(paths))
    progress = _Progress(sum(found.size for found in logs))
    try:
        results = survey(logs, fold, config.aliases, quick=quick, progress=progress.advance)
    finally:
        progress.clear()
    problems += sorted(problem for result in results for problem in result.problems)
    if len(paths) == len(logs) == 1 and problems and not results[0].value:
        raise UserError(problems[0])
    for problem in problems[:MAX_WARNINGS]:
        log.warning("%s", label(problem, limit=2000))
    if len(problems) > MAX_WARNINGS:
        log.warning("and %d more problems of the kind", len(problems) - MAX_WARNINGS)
    return results


class _Progress:
    """One line that rewrites itself, and only on a terminal and for long work."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._width = max(total, 1), 0, 0
        self._next = time.monotonic() + 0.3

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() > self._next and sys.stderr.isatty():
            self._next = time.monotonic() + 0.1
            line = f"reading {self._total / 1e6:,.0f} MB of logs: {self._done / self._total:.0%}"
            self._width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
