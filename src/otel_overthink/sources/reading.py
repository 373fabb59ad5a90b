"""One pass over whatever is new in one log."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import orjson

from otel_overthink.agents import AGENT_OF_READER, READERS
from otel_overthink.agents.reader import DocumentReader, Json, LineReader, Reader, TableReader
from otel_overthink.core.names import aliased_model
from otel_overthink.core.records import Record, Reply, Skipped, key_of
from otel_overthink.sources.lines import is_whole_record, records_in
from otel_overthink.tail.appended import TOO_LONG, Position, continues, new_lines
from otel_overthink.tail.database import open_database
from otel_overthink.tail.document import read_document
from otel_overthink.tail.files import Stamp, UnreadableError, open_regular, stamp_of

# What a reader raises when a record has a shape that it does not expect.
SHAPE_ERRORS = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)
DRIFT_RECORDS = 20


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
        max_bytes: float = math.inf,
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
        self._unfinished = False

    def __iter__(self) -> Iterator[Record]:
        kind, state = READERS[self.checkpoint.reader], self.checkpoint.state
        self._stamp = stamp_of(self._path)
        self._reader: Reader = msgspec.json.decode(state, type=kind) if state else kind.begin(Path(self._path), None)
        if issubclass(kind, LineReader):
            yield from self._lines(kind)
        elif issubclass(kind, DocumentReader):
            yield from self._document(kind)
        elif issubclass(kind, TableReader):
            yield from self._table(kind)
        state = msgspec.json.encode(self._reader)
        self.checkpoint = Checkpoint(kind.name, self._stamp, self._position, state, self._unfinished, self._strange)

    def _start_again(self) -> None:
        self._reader = self._reader.begin(Path(self._path), self._reader)
        self._position, self._strange = Position(), 0

    def _lines(self, kind: type[LineReader]) -> Iterator[Record]:
        with open_regular(self._path) as file:
            if self._position.offset and not continues(file, self._position, self.checkpoint.stamp, self._stamp):
                self._start_again()
            position, quick, skips, loads = self._position, self._quick, kind.skips, orjson.loads
            began = position.offset
            for line in new_lines(file, position, is_whole=is_whole_record, max_bytes=self._max_bytes):
                if quick and skips(line) and 0 not in line:
                    continue
                try:
                    record = loads(line)
                except orjson.JSONDecodeError:
                    record = None
                if type(record) is dict:
                    yield from self._read(record)
                    continue
                records, damaged = records_in(line)
                if damaged or line == TOO_LONG:
                    self._strange += 1
                    key = key_of(f"{self._path}/{position.offset}")
                    yield Skipped(self._agent, key, "damaged" if damaged else "too_long")
                for record in records:
                    yield from self._read(record)
            self.bytes_read = position.offset - began
            self._unfinished = self.bytes_read >= self._max_bytes and position.offset < self._stamp.size

    def _document(self, kind: type[DocumentReader]) -> Iterator[Record]:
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
            yield from self._read(record)

    def _table(self, kind: type[TableReader]) -> Iterator[Record]:
        open_regular(self._path).close()
        if self._stamp.inode != self.checkpoint.stamp.inode:
            self._start_again()
        assert isinstance(self._reader, kind)
        with open_database(self._path, kind.tables) as db:
            while True:
                rows, self._unfinished = self._reader.fetch(db)
                for row in rows:
                    yield from self._read(row)
                if not self._unfinished or self._max_bytes < math.inf:
                    return

    def _read(self, record: Json) -> Iterable[Record]:
        reader = self._reader
        try:
            found = tuple(reader.read(record))
            if not found and isinstance(reader, LineReader) and not reader.recognises(record):
                self._strange += 1
        except SHAPE_ERRORS:
            self._strange += 1
            where = self._position.offset or repr(list(record.values()))[:2000]
            return (Skipped(self._agent, key_of(f"{self._path}/{where}"), "unexpected"),)
        for item in found:
            if type(item) is Reply:
                self._strange = 0
                item.model = self._models.get(item.model) or self._name(item.model)
                if not 0 < item.start <= item.end:
                    item.start = item.end = item.end or self._undated
            elif not item.start:
                item.start = self._undated
        return found

    @property
    def _undated(self) -> float:
        return max(self._stamp.modified, 1)

    def _name(self, raw: str) -> str:
        name = self._models[raw] = aliased_model(raw, self._aliases)
        return name


def explain(error: OSError | UnreadableError) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
