"""Tells a file's format from its content."""

from contextlib import suppress
from io import BytesIO
from itertools import chain, islice

from otel_overthink.agents import READERS
from otel_overthink.agents.reader import DocumentReader, LineReader, TableReader
from otel_overthink.tail.appended import Position, new_chunks
from otel_overthink.tail.database import SQLITE_MAGIC, table_names
from otel_overthink.tail.document import read_document
from otel_overthink.tail.files import UnreadableError, open_regular
from otel_overthink.tail.jsontext import is_whole_record, records_in

SAMPLED_LINES = 100
UNKNOWN_FORMAT = "in no known format (logs are UTF-8 JSON lines, a JSON document or SQLite; see `sources`)"


def detect(path: str) -> str | None:
    """The name of the file's reader. Raises OSError or UnreadableError if the file cannot be opened."""
    with open_regular(path) as file:
        head = file.read(1024)
        if head.startswith(SQLITE_MAGIC):
            tables = table_names(path)
            return next((n for n, r in READERS.items() if issubclass(r, TableReader) and r.tables <= tables), None)
        chunks = new_chunks(file, Position(), is_whole=is_whole_record)
        for line in islice(chain.from_iterable(map(BytesIO, chunks)), SAMPLED_LINES):
            for record in records_in(line)[0]:
                for name, reader in READERS.items():
                    if issubclass(reader, LineReader | DocumentReader) and reader.recognises(record):
                        return name
        with suppress(UnreadableError):
            document = (read_document(file) if b"{" in head else None) or {}
            for name, reader in READERS.items():
                if issubclass(reader, DocumentReader) and reader.recognises(document):
                    return name
    return None
