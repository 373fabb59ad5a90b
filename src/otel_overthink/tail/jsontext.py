"""Parses JSON as agents write it."""

import json
import re
from typing import Any

import orjson

_NULS = re.compile(rb"\0\0*")
MAX_PIECES = 100


def parse(data: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # JavaScript agents write lone surrogate escapes, which only the standard library accepts.
        try:
            return json.loads(data, parse_constant=lambda _: None)
        except RecursionError:
            raise ValueError("nested too deeply") from None


def records_in(line: bytes) -> tuple[list[dict[str, Any]], bool]:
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
