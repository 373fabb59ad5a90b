"""Reads whole logs with no store, on all cores, and counts each record once.

Each log is first read alone. The few that turn out to share a session or a record are then read again
together, oldest first, so that copies go to their owner.
"""

import os
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from otel_overthink.agents import READERS
from otel_overthink.core.errors import UserError
from otel_overthink.core.records import Reply, Skipped, Turn, session_key
from otel_overthink.core.tally import Tally
from otel_overthink.sources.detect import UNKNOWN_FORMAT, detect
from otel_overthink.sources.reading import Checkpoint, Reading, explain
from otel_overthink.sources.roots import Root, reading_order
from otel_overthink.sources.workers import WORTH_WORKERS_BYTES, start_workers, stop_workers, usable_cores
from otel_overthink.tail.files import UnreadableError
from otel_overthink.tail.tree import Tree

# The parts of one reply lie close together, so only this many recent records wait for more parts.
OPEN_RECORDS = 512
BUNDLE_BYTES = 8 << 20

T = TypeVar("T")
Begin = Callable[[str, Checkpoint], Reading]
Counted = Iterable[tuple[Tally, Reply | Turn]]
"""Whole records in order, each once, with their session's tally, which has the times and is the fold's to fill."""


class Log(NamedTuple):
    path: str
    reader: str
    size: int
    modified: float


class Result(NamedTuple, Generic[T]):
    logs: list[Log]
    value: T
    problems: list[str]


def find_logs(roots: Sequence[Root], *, must_exist: bool) -> tuple[list[Log], list[str]]:
    """The logs under the roots, and what went wrong. With `must_exist`, a root with no log is an error."""
    tree = Tree(roots)
    tree.walk()
    logs, problems = [], [f"{path}: {why}" for path, (_, why) in tree.unlistable.items()]
    for path, (root, stamp) in tree.files.items():
        try:
            if reader := root.reader or detect(path):
                logs.append(Log(path, reader, stamp.size, stamp.modified))
        except (OSError, UnreadableError) as error:
            problems.append(f"{path}: {explain(error)}")
    for root in roots if must_exist else ():
        inside = os.path.join(root.path, "")
        if not any(log.path == root.path or log.path.startswith(inside) for log in logs):
            raise UserError(_why_empty(root, tree, problems))
    return logs, problems


def _why_empty(root: Root, tree: Tree[Root], problems: list[str]) -> str:
    if root not in tree.present:
        return f"{root.path}: no such file or folder"
    if problem := next((problem for problem in problems if problem.startswith(root.path)), None):
        return problem
    if root.path not in tree.files:
        return f"{root.path}: no log in a known format in this folder"
    return f"{root.path}: {UNKNOWN_FORMAT if tree.files[root.path][1].size else 'the file is empty'}"


def survey(
    logs: Sequence[Log],
    fold: Callable[[Counted], T],
    aliases: Mapping[str, str],
    *,
    quick: bool = True,
    progress: Callable[[int], None] = lambda _: None,
) -> list[Result[T]]:
    """Applies `fold`, which must be picklable, to each set of logs that belong together."""
    read = partial(_read_bundle, fold=fold, begin=partial(Reading, aliases=aliases, quick=quick))
    with ExitStack() as stack:
        apply: Callable[..., Iterator[list[tuple[Result[T], array[int]]]]] = map
        if len(logs) > 1 and sum(log.size for log in logs) > WORTH_WORKERS_BYTES and usable_cores() > 1:
            pool = start_workers(usable_cores())
            stack.callback(stop_workers, pool)
            apply = pool.map
        results, keys = [], []
        for bundle in apply(read, _bundles([log] for log in logs)):
            for result, own_keys in bundle:
                results.append(result)
                keys.append(own_keys)
                progress(result.logs[0].size)
        groups = _overlapping(keys)
        again = ([results[index].logs[0] for index in group] for group in groups)
        together = [result for bundle in apply(read, _bundles(again)) for result, _ in bundle]
    replaced = {index for group in groups for index in group}
    return [result for index, result in enumerate(results) if index not in replaced] + together


def read_together(logs: list[Log], aliases: Mapping[str, str]) -> Counted:
    """One result's logs again, in this process and with exact times."""
    return _count_once(logs, partial(Reading, aliases=aliases), set(), [])


def _bundles(groups: Iterable[list[Log]]) -> Iterator[list[list[Log]]]:
    """Largest first, so that all workers finish together."""
    bundle, size = [], 0
    for group in sorted(groups, key=lambda logs: -sum(log.size for log in logs)):
        bundle.append(group)
        size += sum(log.size for log in group)
        if size >= BUNDLE_BYTES:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def _overlapping(keys: list["array[int]"]) -> list[list[int]]:
    """The indexes of logs that are linked by shared keys."""
    seen: set[int] = set()
    shared: set[int] = set()  # every key of a log that repeats one
    for own in keys if len(keys) > 1 else ():
        before = len(seen)
        seen.update(own)
        if len(seen) - before < len(own):
            shared.update(own)
    group_of_key: dict[int, list[int]] = {}
    group_of_log: dict[int, list[int]] = {}
    for index, own in enumerate(keys if shared else ()):
        group = group_of_log[index] = [index]
        for key in shared.intersection(own):
            other = group_of_log[group_of_key.setdefault(key, group)[0]]
            if other is not group:
                other += group
                group_of_log.update(dict.fromkeys(group, other))
                group = other
    return [group for index, group in group_of_log.items() if group[0] == index and len(group) > 1]


def _read_bundle(
    bundle: list[list[Log]], fold: Callable[[Counted], T], begin: Begin
) -> list[tuple[Result[T], "array[int]"]]:
    done = []
    for logs in bundle:
        keys: set[int] = set()
        problems: list[str] = []
        value = fold(_count_once(logs, begin, keys, problems))
        done.append((Result(logs, value, problems), array("q", keys)))
    return done


def _count_once(logs: list[Log], begin: Begin, keys: set[int], problems: list[str]) -> Counted:
    """Adds the keys of the sessions and records to `keys`, and what went wrong to `problems`."""
    if len(logs) > 1:
        logs = sorted(logs, key=lambda log: reading_order(log.path, log.reader))
    tallies: dict[int, Tally] = {}
    waiting: dict[int, tuple[Tally, Reply | Turn]] = {}
    session = tally = None
    for log in logs:
        reading, skipped = begin(log.path, Checkpoint(log.reader)), Counter[str]()
        whole = READERS[log.reader].whole_replies
        try:
            for record in reading:
                if type(record) is Skipped:
                    skipped[record.reason] += 1
                    continue
                if record.session is not session or tally is None:
                    session = record.session
                    keys.add(own_key := session_key(session.agent, session.id))
                    tally = tallies.get(own_key) or tallies.setdefault(own_key, Tally(session))
                if (key := record.key) in keys:
                    owner, earlier = waiting.get(key, (None, None))
                    if owner is tally and isinstance(earlier, Reply) and isinstance(record, Reply):
                        waiting[key] = (tally, earlier.merged(record))
                        tally.note_times(record.start, record.end)
                elif tally.admits(record):
                    keys.add(key)
                    if whole and not waiting:
                        yield tally, record
                        continue
                    waiting[key] = (tally, record)
                    if len(waiting) >= 2 * OPEN_RECORDS:
                        yield from [waiting.pop(old) for old in list(waiting)[:OPEN_RECORDS]]
        except (OSError, UnreadableError) as error:
            problems.append(f"{log.path}: {explain(error)}")
        for reason, number in skipped.items():
            problems.append(f"{log.path}: skipped {number} {reason.replace('_', ' ')} record{'s' * (number > 1)}")
        if reading.checkpoint.drifted:
            problems.append(f"{log.path}: its last records make no sense; the format may have changed")
    yield from waiting.values()
