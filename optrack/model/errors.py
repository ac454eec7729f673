"""The failures that a user is told about in one message, and the exit codes."""

from collections.abc import Callable, Iterable, Sequence
from os.path import commonprefix

EXIT_OK = 0
EXIT_BAD = 1
EXIT_USAGE = 2
EXIT_NO_VERDICT = 3
EXIT_FAULT = 4
_MOST_COMPARED = 1_000


def worst_exit_code(codes: Sequence[int]) -> int:
    return EXIT_BAD if EXIT_BAD in codes else max(codes, default=EXIT_NO_VERDICT)


class OptrackError(Exception):
    """optrack could not do what was asked. `exit_code` is the one that the command line would end with."""

    exit_code = EXIT_FAULT


class InputError(OptrackError):
    """Wrong usage, input or environment. The message names the cause."""

    exit_code = EXIT_USAGE


class NoVerdict(OptrackError):
    """Nothing is wrong with the request, but it cannot be answered."""

    exit_code = EXIT_NO_VERDICT


def _shared_ends(one: str, other: str) -> int:
    return len(commonprefix([one, other])) + len(commonprefix([one[::-1], other[::-1]]))


def did_you_mean(name: str, known: Iterable[str], spelt: Callable[[str], str] = str) -> str:
    """A sentence with the nearest names, starting with a space; empty when none is near."""
    import difflib
    import heapq

    names = sorted(known)
    containing = sorted((other for other in names if len(name) > 2 and name.lower() in other.lower()), key=len)
    # difflib takes seconds over a suite's 75,000 names, and a slip leaves both ends of a name as they were.
    likely = heapq.nlargest(_MOST_COMPARED, names, key=lambda other: _shared_ends(name, other))
    nearest = list(dict.fromkeys([*difflib.get_close_matches(name, likely, n=3), *containing]))[:4]
    return f" Did you mean {', '.join(map(spelt, nearest))}?" if nearest else ""


def verdict_on(codes: Sequence[int]) -> str:
    """The one verdict on several runs."""
    worst = worst_exit_code(codes)
    word = {EXIT_OK: "OK", EXIT_BAD: "FAIL"}.get(worst, "NO VERDICT")
    return f"{word} in {codes.count(worst)} of {len(codes):,} runs"
