"""Text from tests and users as GitHub's Markdown, in which it stays text."""

import re
from collections.abc import Iterable, Sequence

from optrack.model.text import printable

#: GitHub's limit for an issue or a comment.
GITHUB_LIMIT = 65_536

# An underscore inside a word is no emphasis, and leaving it alone keeps names readable in the source.
_MARKUP = re.compile(r"[\\`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])|^#")
# GitHub turns these into mentions, references, links and emoji even when they are escaped, but not inside code.
_LIVE_WORD = re.compile(r"[@#]\w|://|www\.|GH-\d|(?<!\w):[a-z0-9_+-]+:")
_URL = re.compile(r"https?://[^\s<>|]+")


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())


def _backticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def inline(text: str) -> str:
    """Prose on one line."""
    words = _one_line(text).split()
    escaped = (code(word) if _LIVE_WORD.search(word) else _escaped(word, not n) for n, word in enumerate(words))
    return " ".join(escaped)


def _escaped(word: str, opens_line: bool) -> str:
    word = _MARKUP.sub(r"\\\g<0>", word).replace("|", "&#124;")
    return re.sub(r"^(\d+(?=[.)]$)|(?=[-+=]))", r"\1\\", word) if opens_line else word


def code(text: str) -> str:
    """A code span on one line. Inside a table, it has to go through `table`."""
    line = _one_line(text) or " "
    ticks = _backticks_around(line, 1)
    space = " " if line.strip(" ") and {line[0], line[-1]} & {"`", " "} else ""
    return f"{ticks}{space}{line}{space}{ticks}"


def fenced(text: str, language: str = "") -> str:
    """A code block, without a final newline."""
    body = printable(text).rstrip("\n")
    fence = _backticks_around(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"


def is_url(text: str) -> bool:
    return _URL.fullmatch(text) is not None and printable(text) == text


def link(ticket: str) -> str:
    """A link when it is a web address, else text."""
    return f"<{ticket}>" if is_url(ticket) else inline(ticket)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
