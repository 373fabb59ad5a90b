import json
from typing import Any

import orjson


def parse(data: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # JavaScript agents write lone surrogate escapes, which only the standard library accepts.
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("nested too deeply") from None
