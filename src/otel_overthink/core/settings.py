"""Reads typed values from a TOML table, with errors that name the file, the key and what is allowed."""

import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

from otel_overthink.core.errors import UserError

T = TypeVar("T")


class Settings:
    def __init__(self, values: dict[str, Any], file: Path, prefix: str = "") -> None:
        self._values, self._file, self._prefix = values, file, prefix
        self._known: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def error(self, key: str, problem: str) -> UserError:
        return UserError(f"{self._file}: {self._prefix}{key} {problem}")

    def get(self, key: str, default: T, allowed: str, valid: Callable[[Any], bool]) -> T:
        self._known.append(key)
        if key not in self._values:
            return default
        value: T = self._values[key]
        if not valid(value):
            # The value is not repeated: it may be a token, or a URL that holds one.
            raise self.error(key, f"must be {allowed}")
        return value

    def flag(self, key: str, default: bool) -> bool:
        return self.get(key, default, "true or false", lambda value: type(value) is bool)

    def whole(self, key: str, default: T) -> int | T:
        return self.get(key, default, "a whole number above 0", is_whole)

    def number(self, key: str, default: float) -> float:
        return self.get(key, default, "a number above 0", lambda value: is_number(value) and value > 0)

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, default, "a string", lambda value: type(value) is str)

    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        return self.get(key, default, f"one of {', '.join(choices)}", lambda value: value in list(choices))

    def texts(self, key: str, default: tuple[str, ...] = (), choices: Collection[str] = ()) -> tuple[str, ...]:
        def valid(value: object) -> bool:
            return type(value) is list and all(type(v) is str and (not choices or v in choices) for v in value)

        return tuple(self.get(key, default, f"a list of {', '.join(choices) or 'strings'}", valid))

    def table(self, key: str) -> "Settings":
        values: dict[str, Any] = self.get(key, {}, "a table", lambda value: type(value) is dict)
        return Settings(values, self._file, f"{self._prefix}{key}.")

    def refuse_unknown(self) -> None:
        for key in self._values:
            if key not in self._known:
                raise self.error(key, f"is not a setting; allowed here: {', '.join(self._known)}")


def is_whole(value: object) -> bool:
    return type(value) is int and value > 0


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value) and value >= 0
