"""Finds repetition in thinking, and leaves only numbers behind. It works on characters, so it needs no spaces."""

import re
from zlib import crc32

from otel_overthink.records import Reply

PROBES = 24
PROBE_CHARS = 120
PROBE_COPIES = 4
MIN_LOOP_CHARS = 600
MASKED_CHARS = 200_000
_NUMBER = re.compile(r"\d+")

SHINGLE_BYTES = 20
SKETCH_SLOTS = 64
SKETCHED_CHARS = 1_200
MIN_SKETCH_CHARS = 40
ALIKE = 0.55
# A sample of the shingles, chosen by their first byte so that two texts choose alike. The space is among these bytes.
_SHINGLE = re.compile(rb"(?s)[%b](?=(.{%d}))" % (re.escape(bytes(range(0, 256, 8))), SHINGLE_BYTES))


def repeats_itself(text: str) -> bool:
    """True if a quarter of the text occurs in it four times or more, as it is or but for running numbers."""
    if _mostly_copies(text, 0):
        return True
    # Arithmetic and tables of figures also differ only in their numbers, but they have few words.
    return _mostly_copies(_NUMBER.sub("#", text[-MASKED_CHARS:]), PROBE_CHARS // 2)


def _mostly_copies(text: str, min_letters: int) -> bool:
    if len(text) < MIN_LOOP_CHARS:
        return False
    starts = (probe * (len(text) - PROBE_CHARS) // (PROBES - 1) for probe in range(PROBES))
    probes = (text[start : start + PROBE_CHARS] for start in starts)
    repeated = [probe for probe in probes if text.count(probe) >= PROBE_COPIES]
    return sum(sum(map(str.isalpha, probe)) >= min_letters for probe in repeated) * 4 >= PROBES


def sketch(text: str) -> bytes:
    """A MinHash of both ends of the text. It keeps one byte for each slot, too little to recover any words."""
    if len(text) < MIN_SKETCH_CHARS:
        return b""
    if len(text) > SKETCHED_CHARS:
        text = text[: SKETCHED_CHARS // 2] + text[-SKETCHED_CHARS // 2 :]
    data = text.lower().encode(errors="replace")
    slots = bytearray(SKETCH_SLOTS)
    for value in sorted(map(crc32, _SHINGLE.findall(data)), reverse=True):
        slots[value % SKETCH_SLOTS] = value // SKETCH_SLOTS % 255 + 1
    return bytes(slots)


def alike(one: bytes, other: bytes) -> bool:
    slots = [a == b for a, b in zip(one, other, strict=False) if a or b]
    return bool(slots) and sum(slots) >= ALIKE * len(slots)


def examine(reply: Reply) -> None:
    for block in reply.blocks:
        block.repeats = repeats_itself(block.text)
    reply.sketch = sketch("".join(block.text for block in reply.blocks))


def forget_text(reply: Reply) -> None:
    for block in reply.blocks:
        block.text = ""
