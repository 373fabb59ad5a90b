"""Makes names from a log safe to show, gives each model one name, and puts times into words."""

import re
from collections.abc import Mapping
from functools import lru_cache

UNKNOWN = "unknown"
OVERFLOW = "other"
MAX_LABEL = 200

# One digit, a hyphen and one or two more are a version (glm-5-2), unless they are part of a date or a longer version.
_HYPHENATED_VERSION = re.compile(r"(?<![\d.])(?<!\d-)([1-9])-(\d{1,2})(?=$|[-:@\[])")
_DATE = re.compile(r"[-@]20\d\d-?[01]\d-?[0-3]\d(?=$|-v\d|[:\[])")
_HOME = r"^(?:[A-Za-z]:)?/(?:(?:Users|home)/[^/]+|root)"
_WORKTREES = (
    r"/\.codex/worktrees/[^/]+/([^/]+)",
    rf"(?:{_HOME}/(?:\.[^/]+/)?\.?worktrees|/conductor/workspaces)/([^/]+)",
    r"/([^/.][^/]*?)(?:/\.[\w-]+)?(?:/\.?|\.|-|__?)worktrees/[^/]",
    r"/([^/]+)/\.(?:worktree|trees)/[^/]",
)
_VENDOR = re.compile(r"^(?:[\w.@~-]+/)+(?=.)")


def label(value: object, *, limit: int = MAX_LABEL) -> str:
    """A bounded string with nothing that a terminal would act on. Anything but a string gives ""."""
    if type(value) is not str:
        return ""
    if len(value) <= limit and value.isprintable():
        return value
    return "".join(char if char.isprintable() else "\ufffd" for char in value[:limit])


@lru_cache(maxsize=4096)
def project_name(folder: str) -> str:
    """The last part of a path from any platform, or the repository where the path is laid out as a git worktree."""
    path = folder.replace("\\", "/").rstrip("/")
    if match := next(filter(None, (re.search(layout, path) for layout in _WORKTREES)), None):
        return match[1]
    return path.rpartition("/")[2]


def undated(model: str) -> str:
    """A model's name without the date of its release, for tables and messages."""
    return _DATE.sub("", model) or model


@lru_cache(maxsize=1024)
def model_name(raw: str) -> str:
    name = "-".join(_VENDOR.sub("", raw.strip()).lower().split())
    return _HYPHENATED_VERSION.sub(r"\1.\2", name) or UNKNOWN


def aliased_model(raw: str, aliases: Mapping[str, str]) -> str:
    name = model_name(raw)
    return aliases.get(name, name)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{int(seconds)}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60:,}h{minutes % 60:02}m"
