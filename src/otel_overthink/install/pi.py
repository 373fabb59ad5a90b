"""Adds and removes the Pi extension."""

import json
from importlib.resources import files
from pathlib import Path

from otel_overthink import APP
from otel_overthink.agents.pi import agent_folder
from otel_overthink.config.locations import SERVER_FILE, write_private
from otel_overthink.errors import UserError

_MARK = b"// Written by `otel-overthink install pi`"


def install(state_dir: Path, url: str) -> Path:
    """The extension uses `url` until a collector has left its address in `state_dir`."""
    settings = json.dumps({"contactFile": str(state_dir.absolute() / SERVER_FILE), "url": url})
    source = files(__package__).joinpath("pi_extension.js").read_text(encoding="utf-8")
    path = _own_file()
    write_private(path, source.replace("SETTINGS = {}", f"SETTINGS = {settings}").encode())
    return path


def uninstall() -> Path | None:
    if not (path := _own_file()).exists():
        return None
    path.unlink()
    return path


def _own_file() -> Path:
    path = agent_folder() / "extensions" / f"{APP}.js"
    if path.exists() and not path.read_bytes().startswith(_MARK):
        raise UserError(f"{path} was not written by this command, so it is left as it is")
    return path
