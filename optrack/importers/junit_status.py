"""The `status` and `result` attributes of a <testcase>, as GoogleTest, CTest and home-made writers fill them in."""

import re
from collections.abc import Mapping

from optrack.model.results import Outcome

#: The worst comes first, and None is any other word.
_WORDS: dict[Outcome | None, str] = {
    "crash": "crash crashed segfault abort aborted killed",
    "timeout": "timeout timedout",
    "fail": "fail failed failure error errored broken unresolved",
    None: "",
    "xpass": "xpass xpassed unexpectedsuccess",
    "xfail": "xfail xfailed expectedfailure",
    "skip": "skip skipped notrun disabled suppressed ignored unsupported",
    "pass": "pass passed ok success successful succeeded run completed",
}
_OUTCOMES = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}
_WORST_FIRST = list(_WORDS)
_SEPARATOR = re.compile(r"[\s_-]")


def stated_outcome(attributes: Mapping[str, str]) -> tuple[Outcome | None, str]:
    """The worse of the two, and the attribute that says so. None for a word that is not known."""
    stated = [
        (_OUTCOMES.get(word), f'{name}="{attributes[name]}"')
        for name in ("status", "result")
        if (word := _SEPARATOR.sub("", attributes.get(name, "")).lower())
    ]
    return min(stated, key=lambda said: _WORST_FIRST.index(said[0])) if stated else ("pass", "")
