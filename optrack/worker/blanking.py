"""Blanks the memory that is none of a launch's business: what lies outside its tensors, or was left in its outputs."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

#: Makes the launch on a copy of these buffers, and returns what it left in them.
Launch = Callable[[Sequence[bytes]], Sequence[bytes]]

#: Of this byte and the next seven, a float of any width is far from zero, so a stray write is past the tolerance.
_FILLER = 0x41
_NAME = r"%[\w$.-]+"
_DERIVING = r"splat|addptr|broadcast|bitcast|expand_dims|reshape|make_tensor_ptr|advance"
#: With these, made-up floats could hang a kernel or make it fault.
_STEERED_BY_VALUES = re.compile(r"scf\.while|tt\.assert|arith\.fpto[su]i")


def pointers_read(ttir: str, count: int) -> set[int]:
    """Which of a kernel's pointers it may read through: all but those that lead to plain stores alone."""
    header, _, body = ttir.partition("tt.func public")[2].partition("\n")
    parameters = re.findall(rf"({_NAME}): !tt\.ptr", header)
    if len(parameters) != count:
        return set(range(count))
    origins = defaultdict(set, {name: {number} for number, name in enumerate(parameters)})
    read: set[int] = set()
    for line in body.splitlines():
        if derived := re.match(rf"\s*({_NAME}) = tt\.(?:{_DERIVING}) ({_NAME})", line):
            origins[derived[1]] |= origins[derived[2]]
        else:
            operands = re.sub(rf"^\s*(?:{_NAME}(?::\d+)? = |tt\.store {_NAME})", "", line)
            read.update(*(origins[name] for name in re.findall(_NAME, operands)))
    return read


def _item_bytes(pointer: Mapping[str, Any]) -> int:
    return max(1, int([*re.findall(r"\d+", pointer["dtype"]), 8][0]) // 8)


def _outside(size: int, pointers: Sequence[Mapping[str, Any]]) -> Any:
    """Which bytes of a buffer belong to none of these tensors. One with no shape may reach them all."""
    outside = np.full(size, all("shape" in pointer for pointer in pointers))
    for pointer in pointers:
        if 0 not in pointer.get("shape", [0]):
            item = _item_bytes(pointer)
            steps = [(length, stride * item) for length, stride in zip(pointer["shape"], pointer["strides"]) if stride]
            shape, strides = zip(*steps, (item, 1))
            np.lib.stride_tricks.as_strided(outside[pointer["offset"] :], shape, strides)[...] = False
    return outside


def _arrays(buffers: Sequence[bytes]) -> list[Any]:
    return [np.frombuffer(buffer, np.uint8) for buffer in buffers]


class Blanking:
    """The memory before a launch, and which of its bytes are `hidden` behind a filler."""

    def __init__(self, before: Sequence[bytes], args: Sequence[Mapping[str, Any]], ttir: str) -> None:
        pointers = [argument for argument in args if "buffer" in argument]
        into = [[pointer for pointer in pointers if pointer["buffer"] == number] for number in range(len(before))]
        self._before, self._steered = _arrays(before), bool(_STEERED_BY_VALUES.search(ttir))
        reading = [pointers[number] for number in pointers_read(ttir, len(pointers))]
        self._read = {pointer["buffer"] for pointer in reading}
        self._items = [math.gcd(8, len(buffer), *map(_item_bytes, each)) for buffer, each in zip(before, into)]
        self._floats = [all("float" in pointer["dtype"] for pointer in each) for each in into]
        self._outside = [_outside(len(buffer), each) for buffer, each in zip(before, into)]
        self.hidden = [
            _outside(len(buffer), [pointer for pointer in reading if pointer["buffer"] == number])
            for number, buffer in enumerate(before)
        ]

    def _alike(self, number: int, one: Any, other: Any) -> Any:
        """For each byte, whether its whole element is. A single byte often is by chance."""
        item = self._items[number]
        return np.repeat(one.view(f"u{item}") == other.view(f"u{item}"), item)

    def _is_filler(self, number: int, buffer: Any) -> Any:
        return self._alike(number, buffer, np.full_like(buffer, self._filler(number)))

    def _filler(self, number: int) -> Any:
        # An integer that is read may be an index. Buffers differ, or a copy that ran past both would change nothing.
        return np.uint8(0 if number in self._read and not self._floats[number] else _FILLER + number % 8)

    def before(self) -> list[bytes]:
        return [np.where(self.hidden[n], self._filler(n), old).tobytes() for n, old in enumerate(self._before)]

    @property
    def may_be_read(self) -> bool:
        """Whether the kernel could notice the filler."""
        return any(self.hidden[number].any() for number in self._read)

    def untouched(self, after: Sequence[bytes], got: Sequence[bytes]) -> list[Any]:
        """The hidden bytes that it did not write, from what it left of the true memory and of the blanked."""
        sides = enumerate(zip(self._before, _arrays(after), _arrays(got)))
        return [self.hidden[n] & self._alike(n, new, old) & self._is_filler(n, blank) for n, (old, new, blank) in sides]

    def agrees(self, after: Sequence[bytes], got: Sequence[bytes]) -> bool:
        """Whether the launch did the same with the filler as without."""
        sides = zip(_arrays(after), _arrays(got), self.untouched(after, got))
        return all(((new == blank) | untouched).all() for new, blank, untouched in sides)

    def hide_unread(self, launch: Launch, after: Sequence[bytes], leftovers: Sequence[Leftover | None]) -> None:
        """Also hides scratch memory, and what earlier launches left unwritten, where a trial shows it to be unread."""
        for number in () if self._steered else sorted(self._read):
            old, hidden, leftover = self._before[number], self.hidden[number], leftovers[number]
            guesses = [hidden | True] if self._floats[number] and after[number] != old.tobytes() else []
            guesses += [hidden | leftover.where] if leftover and leftover.is_still_in(old) else []
            for guess in guesses:
                self.hidden[number] = guess
                if self.agrees(after, launch(self.before())):
                    break
                self.hidden[number] = hidden

    def leftovers(self, after: Sequence[bytes], got: Sequence[bytes]) -> list[Leftover | None]:
        inside = [untouched & ~outside for untouched, outside in zip(self.untouched(after, got), self._outside)]
        return [Leftover(where, old) if where.any() else None for where, old in zip(inside, self._before)]

    def spare_what_is_blank(self) -> None:
        self.hidden = [hidden & bool(old[hidden].any()) for hidden, old in zip(self.hidden, self._before)]

    def spare_what_may_be_read(self) -> None:
        self.hidden = [hidden & (number not in self._read) for number, hidden in enumerate(self.hidden)]

    def after(self, recorded: Sequence[bytes], got: Sequence[bytes] | None = None) -> list[bytes]:
        """What a launch that was recorded unblanked should leave. `got` is what some device left of the blanked memory.

        Only that tells a byte which was not written from one which was given the value that it had.
        """
        after = []
        for number, (old, new) in enumerate(zip(self._before, _arrays(recorded))):
            unwritten = self._outside[number] | (self._is_filler(number, _arrays(got)[number]) if got else True)
            blank = self.hidden[number] & unwritten & self._alike(number, new, old)
            after.append(np.where(blank, self._filler(number), new).tobytes())
        return after


class Leftover:
    """The part of an output that a launch did not write, and so may still hold what its allocator left there."""

    def __init__(self, where: Any, buffer: Any) -> None:
        self.where, self._bytes = where, buffer[where]

    def is_still_in(self, buffer: Any) -> bool:
        return len(buffer) == len(self.where) and bool((buffer[self.where] == self._bytes).all())
