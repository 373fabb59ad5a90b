"""Types of arguments."""

import argparse
import re
import time
from datetime import datetime

from otel_overthink.config.address import Address

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment(text: str) -> float:
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhdw])", text):
        return time.time() - float(match[1]) * _SECONDS[match[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age (90m, 12h, 7d, 4w) or a date (2026-03-01)") from None


def address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def price(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a price such as 12 or 0.75")
    return float(text)


def web_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s{}\"'`]+", text):
        raise argparse.ArgumentTypeError("must be an http:// or https:// URL")
    return text


GROUP_KEYS = ("model", "effort", "agent", "project", "week")


def group_keys(text: str) -> list[str]:
    keys = list(dict.fromkeys(key.strip() for key in text.split(",")))
    if not set(keys) <= set(GROUP_KEYS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(GROUP_KEYS)}, joined by commas")
    return keys
