"""Turns each tool's spelling of a test into pytest's node id, or as much of it as can be known."""

import re
from functools import lru_cache

from optrack.model.spellings import dotted

#: unittest reports an error in one of these as if it were a test.
FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")

_FILE = re.compile(r"((?:[A-Za-z]:)?[^\s:\"'`=][^:\"'`=]*?\.py)((?:::\w+|::\(\))*)(?![\w.:/\\])")
_BRACKET = re.compile(r"[\[\]]")
_CLOSE = re.compile(r"\](?=[ `]|$)")
_RELATIVE_START = re.compile(r"^(?:\.\.?/)+")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:")


def clean_path(path: str) -> str:
    return _RELATIVE_START.sub("", path.replace("\\", "/"))


def _end_of_parameters(text: str, start: int) -> int:
    """Parameters may hold spaces, brackets and even `PASSED`, and so may what follows them."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if depth <= 0 and _CLOSE.match(text, bracket.start()):
            return bracket.end()
    unbalanced = _CLOSE.search(text, start)
    return unbalanced.end() if unbalanced else len(text.rstrip())


def split_node_id(text: str) -> tuple[str, str] | None:
    """The node id or file that the text starts with, and the rest of the text."""
    match = _FILE.match(text)
    if not match:
        return None
    end = _end_of_parameters(text, match.end()) if match[2] and text.startswith("[", match.end()) else match.end()
    return clean_path(match[1]) + match[2].replace("::()", "") + text[match.end() : end], text[end:]


@lru_cache(maxsize=4096)
def owner_of(classname: str, file: str = "") -> str:
    """The node id of a dotted module, a module and class, or a bare class with its file. Empty if there is none."""
    parts = [part for part in classname.split(".") if part]
    file = clean_path(file) if file.endswith(".py") else ""
    # `file` is where the test was defined, which for an inherited test is not where it ran.
    for length in range(len(parts), 0, -1):
        module = ".".join(parts[:length])
        if file and f".{dotted(file)}".endswith(f".{module}"):
            return "::".join([module.replace(".", "/") + ".py" if _ABSOLUTE.match(file) else file, *parts[length:]])
    length = len(parts)
    while length and parts[length - 1].lstrip("_")[:1].isupper():
        length -= 1
    if parts[:1] == ["__main__"]:
        parts, length = parts[1:], 0
    path = "/".join(parts[:length]) + ".py" if length else file
    return "::".join(filter(None, [path, *parts[length:]]))


def node_id(classname: str, name: str, file: str = "") -> str:
    owner = owner_of(classname, file)
    return f"{owner}::{name}" if owner else name


def lit_id(suite: str, path: str) -> str:
    return f"{suite}/{clean_path(path)}"
