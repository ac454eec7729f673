"""The skip lists that torch-xpu-ops keeps as Python: a dict from each test file to the words for `pytest -k`.

The file is parsed, and never run.
"""

import ast
import re
from collections.abc import Iterator, Mapping

from optrack.importers.entries import Entry, ticket_and_note
from optrack.importers.names import clean_path
from optrack.model.errors import InputError

OPENING = re.compile(r"^\w*skip\w* *(?::[^=\n]{1,100})?= *\{", re.M | re.I)


def _text(node: ast.expr | None, constants: Mapping[str, str]) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name) if name in constants:
            return constants[name]
        case ast.FormattedValue(value):
            return _text(value, constants)
        case ast.JoinedStr(parts):
            return "".join(_text(part, constants) for part in parts)
    where = f"line {node.lineno}: " if node else ""
    raise InputError(f"{where}only plain strings can be read, since the file is not run")


def _entries(files: ast.Dict, constants: Mapping[str, str], lines: list[str]) -> Iterator[Entry]:
    """A run of comments speaks for the file's entries below it, up to the next comment."""

    def above(line: int) -> list[str]:
        start = line - 1
        while start and lines[start - 1].startswith("#"):
            start -= 1
        return [comment.lstrip("# ") for comment in lines[start : line - 1]]

    for key, value in zip(files.keys, files.values, strict=True):
        if isinstance(value, ast.Constant) and value.value is None:
            continue
        file = clean_path(_text(key, constants))
        comments, last_line = above(key.lineno) if key else [], 0
        for word in value.elts if isinstance(value, ast.Tuple | ast.List | ast.Set) else [value]:
            text = _text(word, constants)
            if word.lineno != last_line:
                comments, last_line = above(word.lineno) or comments, word.lineno
                trailing = lines[word.lineno - 1].partition(" # ")[2]
            # -k matches any part of a test's name, in any class.
            part = text.rpartition("::")[2]
            ticket, note = ticket_and_note([trailing] if trailing else comments)
            yield Entry(f"*{file}::*{part}*" if part else f"*{file}", text, word.lineno, ticket, note)


def skip_dict_entries(source: str) -> Iterator[Entry]:
    try:
        module = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"line {error.lineno}: not Python ({error.msg})") from error
    except (RecursionError, MemoryError) as error:
        raise InputError("it is nested too deeply") from error
    constants, lines = {}, [line.strip() for line in source.split("\n")]
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text))):
                constants[name] = text
            case ast.Assign([ast.Name(name)], ast.Dict() as files) | ast.AnnAssign(
                ast.Name(name), _, ast.Dict() as files
            ):
                if "skip" in name.lower():
                    yield from _entries(files, constants, lines)
