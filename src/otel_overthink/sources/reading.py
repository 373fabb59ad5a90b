"""One pass over whatever is new in one log."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from pathlib import Path

import msgspec
import orjson

from otel_overthink.agents import AGENT_OF_READER, READERS
from otel_overthink.agents.reader import DocumentReader, Json, LineReader, Reader, TableReader
from otel_overthink.core.names import aliased_model, label
from otel_overthink.core.records import Record, Reply, Skipped, SkipReason, key_of
from otel_overthink.sources.lines import is_whole_record, records_in
from otel_overthink.tail.appended import TOO_LONG, Position, continues, new_chunks
from otel_overthink.tail.database import open_database
from otel_overthink.tail.document import read_document
from otel_overthink.tail.files import Stamp, UnreadableError, open_regular, stamp_of

# What a reader raises when a record has a shape that it does not expect.
SHAPE_ERRORS = (
    LookupError,
    TypeError,
    AttributeError,
    ValueError,
    ArithmeticError,
    RecursionError,
    msgspec.DecodeError,
)
DRIFT_RECORDS = 20
# Past this many with no reply between them, skipped records are not counted, which bounds the cost of a junk file.
MAX_STRANGE_RECORDS = 1_000
_HAS_A_FIELD = re.compile(rb'"\s*+:')


class Checkpoint(msgspec.Struct, omit_defaults=True):
    """All that is needed to go on reading a log."""

    reader: str
    stamp: Stamp = Stamp()
    position: Position = msgspec.field(default_factory=Position)
    state: bytes = b""
    unfinished: bool = False
    strange_records: int = 0  # since the last reply

    @property
    def drifted(self) -> bool:
        return self.strange_records >= DRIFT_RECORDS


class Reading:
    """Iterate for the records. Afterwards, `checkpoint` says where the next pass starts.

    A `quick` pass gives the same counts, but may start a reply's time early and overlook damaged tool results.
    Iterating raises OSError or UnreadableError if the log cannot be read.
    """

    def __init__(
        self,
        path: str,
        checkpoint: Checkpoint,
        aliases: Mapping[str, str],
        *,
        max_bytes: int = sys.maxsize,
        quick: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.bytes_read = 0
        self._quick = quick
        self._path, self._aliases, self._max_bytes = path, aliases, max_bytes
        self._agent = AGENT_OF_READER[checkpoint.reader]
        self._position = msgspec.structs.replace(checkpoint.position)
        self._strange = checkpoint.strange_records
        self._models: dict[str, str] = {}
        self._plain_models: set[str] = set()  # already in their one spelling
        self._unfinished = False

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self._pages())

    def _pages(self) -> Iterator[Sequence[Record]]:
        kind, state = READERS[self.checkpoint.reader], self.checkpoint.state
        self._stamp = stamp_of(self._path)
        self._reader: Reader = msgspec.convert(json.loads(state), kind) if state else kind.begin(Path(self._path), None)
        if issubclass(kind, LineReader):
            yield from self._lines(kind)
        elif issubclass(kind, DocumentReader):
            yield from self._document(kind)
        elif issubclass(kind, TableReader):
            yield from self._table(kind)
        # Only the standard library can write a lone surrogate, which an id or a path may hold.
        state = json.dumps(msgspec.to_builtins(self._reader)).encode()
        self.checkpoint = Checkpoint(kind.name, self._stamp, self._position, state, self._unfinished, self._strange)

    def _start_again(self) -> None:
        self._reader = self._reader.begin(Path(self._path), self._reader)
        self._position, self._strange = Position(), 0

    def _lines(self, kind: type[LineReader]) -> Iterator[Sequence[Record]]:
        with open_regular(self._path) as file:
            if self._position.offset and not continues(file, self._position, self.checkpoint.stamp, self._stamp):
                self._start_again()
            position, reader = self._position, self._reader
            assert isinstance(reader, kind)
            began, shortcut, plain = position.offset, reader.shortcut, self._plain_models
            for chunk in new_chunks(file, position, is_whole=is_whole_record, max_bytes=self._max_bytes):
                self._chunk, self._found_at = chunk, 0
                found: list[Record] = [] if chunk != TOO_LONG else self._skipped(chunk, "too_long")
                lines: Iterable[bytes] = io.BytesIO(chunk)
                # After NULs, a second record can follow on the same line.
                if self._quick and kind.skipped_lines and chunk.find(0) < 0:
                    lines = filterfalse(kind.skipped_lines.match, lines)
                if self._strange > MAX_STRANGE_RECORDS:
                    lines = filter(_HAS_A_FIELD.search, lines)
                for line in lines:
                    try:
                        reply = shortcut(line)
                    except SHAPE_ERRORS:
                        reply = None
                    if reply is None:
                        found += self._parse(line)
                    elif reply.model in plain and 0 < reply.start <= reply.end and not self._strange:
                        found.append(reply)
                    else:
                        found.append(self._complete(reply))
                yield found
            self.bytes_read = position.offset - began
            self._unfinished = self.bytes_read >= self._max_bytes and position.offset < self._stamp.size

    def _parse(self, line: bytes) -> Sequence[Record]:
        try:
            if type(record := orjson.loads(line)) is dict:
                return self._read(record, line)
        except orjson.JSONDecodeError:
            pass
        records, damaged = records_in(line)
        found: list[Record] = [item for record in records for item in self._read(record, line)]
        return self._skipped(line, "damaged") + found if damaged else found

    def _skipped(self, what: bytes | Json, reason: SkipReason) -> list[Record]:
        """Its key is its place in the log, so that it too counts once."""
        self._strange += 1
        if self._strange > MAX_STRANGE_RECORDS:
            return []
        if isinstance(what, bytes):
            self._found_at = self._chunk.find(what, self._found_at) + len(what)
            place = str(self._position.offset - len(self._chunk) + self._found_at)
        else:
            values = what.values() if isinstance(what, dict) else [what]
            place = repr([value for value in values if isinstance(value, str | int | dict)])
        return [Skipped(self._agent, key_of(f"{self._path}/{place}"), reason)]

    def _document(self, kind: type[DocumentReader]) -> Iterator[Sequence[Record]]:
        with open_regular(self._path) as file:
            document = read_document(file)
        self.bytes_read = self._stamp.size
        self._reader = reader = kind.begin(Path(self._path), None)
        self._strange = 0
        try:
            records = list(reader.records(document)) if document else []
        except SHAPE_ERRORS:
            raise UnreadableError(f"not the {kind.name} document that was expected") from None
        for record in records:
            yield self._read(record, record)

    def _table(self, kind: type[TableReader]) -> Iterator[Sequence[Record]]:
        open_regular(self._path).close()
        if self._stamp.inode != self.checkpoint.stamp.inode:
            self._start_again()
        assert isinstance(self._reader, kind)
        with open_database(self._path, kind.tables) as db:
            while True:
                rows, self._unfinished = self._reader.fetch(db)
                for row in rows:
                    yield self._read(row, row)
                if not self._unfinished or self._max_bytes < sys.maxsize:
                    return

    def _read(self, record: Json, source: bytes | Json) -> Sequence[Record]:
        reader = self._reader
        try:
            found = tuple(reader.read(record))
            if not found and isinstance(reader, LineReader) and not reader.recognises(record):
                self._strange += 1
        except SHAPE_ERRORS:
            return self._skipped(source, "unexpected")
        for item in found:
            if type(item) is Reply:
                self._complete(item)
            elif not item.start:
                item.start = self._undated
        return found

    def _complete(self, reply: Reply) -> Reply:
        self._strange = 0
        reply.model = self._models.get(reply.model) or self._name(reply.model)
        if not 0 < reply.start <= reply.end:
            reply.start = reply.end = reply.end or self._undated
        return reply

    @property
    def _undated(self) -> float:
        return max(self._stamp.modified, 1)

    def _name(self, raw: str) -> str:
        name = self._models[raw] = aliased_model(label(raw), self._aliases)
        if name == raw:
            self._plain_models.add(raw)
        return name


def explain(error: OSError | UnreadableError) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
