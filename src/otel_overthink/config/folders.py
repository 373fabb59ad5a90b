"""The program's own folders, and the private files in them."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from otel_overthink import APP

SERVER_FILE = "contact.json"  # installed extensions read it under this name


class ServerInfo(msgspec.Struct, frozen=True):
    """How `status` and the Pi extension reach the running collector."""

    url: str
    token: str = ""


def default_config_file() -> Path:
    return platformdirs.user_config_path(APP, appauthor=False) / "config.toml"


def default_state_dir() -> Path:
    return platformdirs.user_state_path(APP, appauthor=False)


def read_server_info(state_dir: Path) -> ServerInfo | None:
    """That of the last collector to start there, which may have stopped since."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((state_dir / SERVER_FILE).read_bytes(), type=ServerInfo)
    return None


def write_private(path: Path, data: bytes) -> None:
    """Whole or not at all, and for this user alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    draft.replace(path)
