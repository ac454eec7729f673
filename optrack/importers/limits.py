"""How much an import reads. Past a limit the whole import is refused, even with --skip-bad."""

from optrack.model.errors import InputError

BYTES = 4 << 30
FILES = 50_000
ARCHIVE_DEPTH = 4
XML_DEPTH = 100
#: One tag with its attributes, or one comment: the parser has to hold it whole.
XML_TAG_BYTES = 16 << 20
#: As many as a log can hold with the import staying under 200 MB.
TESTS_IN_A_FILE = 350_000
RESULTS = 2_000_000
#: Characters in the name of one test, class, file, suite or XML element.
NAME = 16_000
NAME_BYTES = 128 << 20
#: A <testcase> takes as long to read as several other tags.
PIECES_IN_A_TEST = 5
#: Longer lines and failure texts keep their two ends.
LINE = 16_000
TEXT = 64_000

_ALWAYS_ALLOWED = 128 << 20
_EXPANSION = 500
_PIECES_ALWAYS_ALLOWED = 1_000_000
_PIECES_PER_BYTE = 5


def allowance(packed_size: int) -> int:
    """How many bytes a file of this size may unpack to. A pipe's size is 0."""
    return min(BYTES, max(_ALWAYS_ALLOWED, _EXPANSION * packed_size)) if packed_size else BYTES


def pieces_allowed(packed_size: int) -> int:
    """How many lines and XML tags a file of this size may unpack to. They take the time, however short they are."""
    return max(_PIECES_ALWAYS_ALLOWED, _PIECES_PER_BYTE * packed_size)


def check(count: int, limit: int, subject: str, unit: str) -> None:
    if count > limit:
        raise InputError(f"{subject} is past the limit of {limit:,} {unit}. Nothing was stored.")
