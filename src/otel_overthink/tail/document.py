"""Reads a JSON document that its writer replaces whole."""

import os
from typing import Any, BinaryIO

from otel_overthink.tail.files import UnreadableError
from otel_overthink.tail.jsontext import parse

MAX_DOCUMENT_BYTES = 256 << 20


def read_document(file: BinaryIO) -> dict[str, Any] | None:
    """None while the file is empty, as it is for a moment during a rewrite."""
    if os.fstat(file.fileno()).st_size > MAX_DOCUMENT_BYTES:
        raise UnreadableError(f"a document over {MAX_DOCUMENT_BYTES >> 20} MB")
    file.seek(0)
    if not (data := file.read()):
        return None
    try:
        document = parse(data)
    except ValueError as error:
        raise UnreadableError(f"not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise UnreadableError("not a JSON object")
    return document
