"""Small rules for text that came from users and tests."""

import hashlib
import re
from collections.abc import Sequence

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without escape sequences and control characters: safe for a terminal, XML and UTF-8."""
    return _CONTROL.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def first_line(text: str, width: int = 200) -> str:
    line = text.lstrip().partition("\n")[0].rstrip()
    return line if len(line) <= width else line[: width - 1] + "…"


def clipped(text: str, limit: int) -> str:
    """Keeps both ends: the error is named at the start and the last words come at the end."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listing(names: Sequence[str], limit: int = 4) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} +{len(names) - limit:,} more"


def digest(data: bytes | str) -> int:
    """A content hash that fits one SQLite integer."""
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    return int.from_bytes(hashlib.blake2b(raw, digest_size=8).digest(), "big", signed=True)


def hex_digest(value: int | None) -> str | None:
    return None if value is None else f"{value & (2**64 - 1):x}"
