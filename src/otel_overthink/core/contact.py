"""How `status` and the Pi extension reach the running collector: through a private file in its state folder."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

FILE_NAME = "contact.json"


class Contact(msgspec.Struct, frozen=True):
    url: str
    token: str = ""


def read_contact(state_dir: Path) -> Contact | None:
    """That of the last collector to start there, which may have stopped since."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((state_dir / FILE_NAME).read_bytes(), type=Contact)
    return None


def write_contact(state_dir: Path, contact: Contact) -> None:
    write_private(state_dir / FILE_NAME, msgspec.json.encode(contact))


def write_private(path: Path, data: bytes) -> None:
    """Whole or not at all, and for this user alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    draft.replace(path)
