"""Shortens the names of a list so that each keeps what sets it apart from the others."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix

from rich.cells import cell_len

from optrack.tui.styles import fit, plain

_WORD = re.compile(r"[^\W_]+")
_HASH = re.compile(r"@[0-9a-f]+$")
#: A test's folders, file and class, or the word `kernel/`.
_PLACE = re.compile(r"[^\[]*(?:::|/)|")


def _with_gaps(name: str, kept: Sequence[int]) -> str:
    text, end = "", 0
    for at in [*sorted(kept), len(name)]:
        text += ("…" if at - end > 1 else name[end:at]) + name[at : at + 1]
        end = at + 1
    return text


class Names:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self._sorted = sorted(map(plain, names))
        self.longest = max(map(cell_len, self._sorted), default=0)

    def _forks(self, name: str) -> Iterator[int]:
        """Each place at which some other name first differs from this one."""
        names, low, high = self._sorted, 0, len(self._sorted)
        while high - low > 1 and (at := len(commonprefix([names[low], names[high - 1], name]))) < len(name):
            yield at
            low = bisect_left(names, name[: at + 1], low, high)
            high = bisect_left(names, True, low, high, key=lambda other: not other.startswith(name[: at + 1]))

    def _by_worth(self, name: str) -> list[int]:
        """The forks, then the rest of their words, then the two ends of the test's or the kernel's own name."""
        forks, start = list(self._forks(name)), len(name) - len(_PLACE.sub("", name, count=1))
        own = range(start, len(_HASH.sub("", name)))
        worth = {
            at: (2, min(at - start, own.stop - 1 - at)) if at in own else (3, abs(at - own.stop))
            for at in range(len(name))
        }
        for word in _WORD.finditer(name):
            if inside := [fork for fork in forks if word.start() <= fork <= word.end()]:
                worth |= {at: (1, min(abs(at - fork) for fork in inside)) for at in range(*word.span())}
        worth |= {fork: (0, -fork) for fork in forks}
        return sorted(worth, key=worth.__getitem__)

    def fit(self, name: str, width: int) -> str:
        """Exactly this wide."""
        name = plain(name)
        if cell_len(name) > width:
            order = self._by_worth(name)
            count = bisect_left(range(len(name)), True, key=lambda n: cell_len(_with_gaps(name, order[:n])) > width)
            name = _with_gaps(name, order[: max(0, count - 1)])
        return fit(name, width)
