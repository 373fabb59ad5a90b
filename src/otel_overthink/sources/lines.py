"""Gets the records out of one line."""

import re

from otel_overthink.agents.reader import Json
from otel_overthink.tail.jsontext import parse

_NULS = re.compile(rb"\0\0*")
MAX_PIECES = 100


def records_in(line: bytes) -> tuple[list[Json], bool]:
    """The line's records, and whether any of it was damaged. A crash can leave NULs between two records."""
    records, damaged = [], False
    for piece in filter(bytes.strip, _NULS.split(line.removeprefix(b"\xef\xbb\xbf"), MAX_PIECES)):
        try:
            record = parse(piece)
        except ValueError:
            record = None
        if isinstance(record, dict):
            records.append(record)
        else:
            damaged = True
    return records, damaged


def is_whole_record(line: bytes) -> bool:
    return line.rstrip().endswith(b"}") and bool(records_in(line.rpartition(b"\0")[2])[0])
