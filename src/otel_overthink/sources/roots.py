"""Where to look for logs, and how to tell their formats."""

import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from io import BytesIO
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from otel_overthink.agents import AGENTS, READERS
from otel_overthink.agents.reader import DocumentReader, LineReader, TableReader
from otel_overthink.config.file import Config
from otel_overthink.tail.appended import Position, new_chunks
from otel_overthink.tail.database import SQLITE_MAGIC, table_names
from otel_overthink.tail.files import SQLITE_SUFFIXES, UnreadableError, created, open_regular
from otel_overthink.tail.jsontext import is_whole_record, read_document, records_in

GIVEN_PATH = "path"  # stands for the agent of a PATH, until its format is known
MAX_DEPTH = 16
_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".log", ".zst", *SQLITE_SUFFIXES)
# Agents keep these beside their logs. They are not opened, even to tell their format.
_SECRETS = ("auth.json", "*credentials*", "oauth*.json", "mcp*.json", "models.json", "settings.json", "config.json")
SAMPLED_LINES = 100
UNKNOWN_FORMAT = "in no known format (logs are UTF-8 JSON lines, a JSON document or SQLite; see `sources`)"


class Root(Struct, frozen=True):
    """A file or folder to read: an agent's usual place, or a PATH."""

    path: str
    agent: str = GIVEN_PATH
    reader: str = ""  # told from each file's content if empty
    pattern: str = ""
    depth: int = MAX_DEPTH

    def wants(self, path: str) -> bool:
        if self.pattern:
            return fnmatch(path[len(self.path) :], f"*/{self.pattern}")
        name = os.path.basename(path)
        return name.lower().endswith(_LOG_SUFFIXES) and not any(fnmatch(name, secret) for secret in _SECRETS)


def usual_roots() -> list[Root]:
    roots = []
    for agent in AGENTS:
        for place in agent.places():
            # A single file is a root of its own, so that nothing else in its folder is listed or watched.
            single = "*" not in place.pattern and not place.depth
            path = os.path.realpath(place.folder / place.pattern if single else place.folder)
            roots.append(Root(path, agent.name, place.reader.name, place.pattern, place.depth))
    return roots


def roots_for(paths: Sequence[Path], config: Config) -> list[Root]:
    given = [Root(os.path.realpath(path)) for path in paths or config.paths]
    return given if paths else usual_roots() + given


def reading_order(path: str, reader: str) -> tuple[int, float, str]:
    """The first file to hold a record owns it: databases before their exports, then the oldest first."""
    kind = READERS.get(reader, object)
    return (0 if issubclass(kind, TableReader) else 2 if issubclass(kind, DocumentReader) else 1, created(path), path)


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
