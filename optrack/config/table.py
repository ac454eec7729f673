"""Typed reading of one TOML table."""

import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from optrack.model.errors import InputError, did_you_mean
from optrack.model.options import RANGES

_DEEPEST = 32
Word = TypeVar("Word", bound=str)


class Table:
    def __init__(self, data: dict[str, Any], file: Path, prefix: str = "") -> None:
        self.data, self.file, self._prefix = data, file, prefix
        self._known: set[str] = set()

    def mistake(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.file}: {self._prefix}{key} {problem}")

    def _get(self, key: str, types: tuple[type, ...], expected: str) -> Any:
        self._known.add(key)
        value = self.data.get(key)
        if value is not None and type(value) not in types:
            raise self.mistake(key, f"must be {expected}, not {reprlib.repr(value)}.")
        if any(isinstance(item, str) and "\0" in item for item in (value if isinstance(value, list) else [value])):
            raise self.mistake(key, "holds a NUL character.")
        return value

    def refuse_other_keys(self) -> None:
        for key in self.data:
            if key not in self._known:
                hint = did_you_mean(key, self._known) or f" The keys here are {', '.join(sorted(self._known))}."
                raise self.mistake(key, f"is not a setting.{hint}")

    def table(self, key: str) -> "Table":
        return Table(self._get(key, (dict,), "a table") or {}, self.file, f"{self._prefix}{key}.")

    def text(self, key: str) -> str | None:
        value: str | None = self._get(key, (str,), "a string")
        if value == "":
            raise self.mistake(key, "is empty; give it a value or leave it out.")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        value = self._get(key, (str, list), "a list of strings")
        items = [value] if isinstance(value, str) else value or []
        if not all(isinstance(item, str) for item in items):
            raise self.mistake(key, f"must be a list of strings, not {reprlib.repr(value)}.")
        return tuple(items)

    def variable_names(self, key: str) -> tuple[str, ...]:
        names = self.texts(key)
        if wrong := [name for name in names if not name.isidentifier()]:
            raise self.mistake(key, f"holds {wrong[0]!r}, which is not a variable's name.")
        return names

    def number(self, key: str, kind: str | None = None) -> Any:
        """Within the range of its kind, which by default is named as the key is."""
        self._known.add(key)
        value = self.data.get(key)
        if value is not None and (refusal := RANGES[kind or key].refusal(value)):
            raise self.mistake(key, refusal)
        return value

    def choices(self, key: str, offered: Sequence[Word]) -> tuple[Word, ...]:
        chosen = self.texts(key)
        if wrong := [name for name in chosen if name not in offered]:
            raise self.mistake(key, f"holds {wrong[0]!r}; choose from {', '.join(offered)}.")
        return tuple(name for name in offered if name in chosen)

    def resolved(self, path: str) -> str:
        """Relative to the file, so that a checked-in file works from any folder below it."""
        return str(self.file.parent / os.path.expanduser(path))

    def path(self, key: str) -> str | None:
        value = self.text(key)
        return value and self.resolved(value)

    def program(self, key: str) -> str | None:
        value = self.text(key)
        return self.resolved(value) if value and "/" in value else value

    def values(self, key: str) -> dict[str, str]:
        """Names and values as text. TOML reads `cpp.simdlen = 1` as nested tables, which are joined again."""
        if self._prefix.count(".") > _DEEPEST:
            raise self.mistake(key, f"is nested more than {_DEEPEST} deep.")
        table, values = self.table(key), {}
        for name, value in table.data.items():
            if isinstance(value, dict) and key != "env":
                values.update({f"{name}.{inner}": text for inner, text in table.values(name).items()})
            elif key == "env":
                if not name.isidentifier():
                    raise table.mistake(name, "is not a variable's name.")
                values[name] = str(table._get(name, (str, int), 'a string such as "1"'))
            else:
                values[name] = str(table._get(name, (str, int, float, bool, list), "a plain value"))
        return values
