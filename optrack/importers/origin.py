"""When and on what an import's tests ran: dates as CI writes them, and the `.env` file of an artifact."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from dateutil.parser import isoparse

from optrack.importers.parsed import BrokenFile
from optrack.model.text import printable

_FIELDS = {
    "PYTORCH_VERSION": "torch",
    "TORCH_VERSION": "torch",
    "PYTORCH_COMMIT_ID": "torch_commit",
    "TRITON_VERSION": "triton",
    "TRITON_COMMIT_ID": "triton_commit",
    "LIBIGC1_VERSION": "igc",
    "LEVEL_ZERO_VERSION": "level_zero",
    "AGAMA_VERSION": "agama",
    "GPU_DEVICE": "device_name",
    "COMPILER_VERSION": "compiler",
    "PYTHON_VERSION": "python",
}
#: The year comes first, since 01/02/2026 could be either of two days. CI may put nothing between the day and the time.
_DAY_AND_TIME = re.compile(r"(\d{4}-?\d\d-?\d\d)[T _-]?(\d[\d:.,]{3,20})? ?(?:Z|UTC|([-+][\d:]{2,5}))?", re.ASCII)
_UNKNOWN = ("", "not installed", "null", "unknown")
_LINE = re.compile(r"\s*(?:export\s+)?(\w+)\s*=(.*?)(?:\s#\s.*)?$")


class Environment(NamedTuple):
    stack: dict[str, str]
    started: datetime | None


def parse_date(text: str) -> datetime | None:
    """In UTC, which one without a zone is taken to be. unittest-xml-reporting's year 1 is no date."""
    match = _DAY_AND_TIME.fullmatch(text.strip())
    if not match or not "1971" < match[1] < "3000":
        return None
    try:
        return isoparse(f"{match[1]}T{match[2] or '00'}{match[3] or 'Z'}").astimezone(timezone.utc)
    except ValueError:
        return None


def stack_of(values: Mapping[str, str]) -> dict[str, str]:
    """Only the known keys are kept: the rest may be secrets, and none of it is known to be a toggle."""
    return {_FIELDS[key]: value for key, value in values.items() if key in _FIELDS and value.lower() not in _UNKNOWN}


def read_env(lines: Iterable[str]) -> Environment:
    stack, started = dict[str, str](), None
    for line in lines:
        match = _LINE.match(line)
        # Not parsed as shell: values hold spaces and brackets unquoted, and sometimes one stray quote.
        if not match or (value := printable(match[2].strip().strip("\"'"))).lower() in _UNKNOWN:
            continue
        stack |= stack_of({match[1]: value})
        if match[1] == "TIMESTAMP" and not (started := parse_date(value)):
            raise BrokenFile(f"TIMESTAMP={value[:40]} is not a date such as 20260131235900 or 2026-01-31T23:59:00Z")
    return Environment(stack, started)
