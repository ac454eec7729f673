"""What one <testcase> element means."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from optrack.importers.deaths import lit_failure
from optrack.importers.messages import exception_in
from optrack.importers.names import FIXTURES, clean_path, lit_id, node_id, split_node_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.runners import note_fixture_error
from optrack.importers.texts import Clip, Text, Texts, short_line
from optrack.model.results import BAD, Outcome
from optrack.model.text import printable

_RETRIES = ("rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_BARE_MODULE = re.compile(r"test_\w+")
_SUBTEST = re.compile(r"(test\w*) [(\[].*[)\]]", re.DOTALL)
#: PyTorch and unittest-xml-reporting end a name in a random number or the time.
_MADE_UP = re.compile(r"-(?:[0-9a-f]{16}|[0-9]{14})$")
_PLAIN_PASS: tuple[Outcome, bool, Text] = "pass", False, Text()
_LIT_PASSED = re.compile(r"^Exit Code: 0$", re.M)
#: For `status` and `result`, as GoogleTest, CTest and home-made writers fill them in.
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
#: The type, message and text of the first child with each tag.
Children = dict[str, tuple[str, str, Clip]]


class CaseElement(NamedTuple):
    attributes: dict[str, str]
    suite: str
    children: Children


@lru_cache(maxsize=256)
def _suite(element_name: str, file_name: str) -> str:
    """pytest calls every suite `pytest`; Intel's CI names each report after its suite."""
    if element_name not in ("", "pytest") and not _MADE_UP.search(element_name):
        return element_name
    file = PurePosixPath(file_name)
    return file.stem if file.suffix == ".xml" and not _MADE_UP.search(file.stem) else ""


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if 0 < seconds < 1e9 else 0.0


def _lit_test(case: CaseElement, classname: str, name: str) -> str | None:
    if not (case.suite and classname.startswith(f"{case.suite}.")):
        return None
    folder = classname[len(case.suite) + 1 :]
    if "/" not in folder and ("[" in name or " (" in name or "." not in name):
        return None
    return lit_id(case.suite, name if folder == case.suite else f"{folder}/{name}")


def _python_test(case: CaseElement, classname: str, name: str) -> str:
    file = case.attributes.get("file", "")
    if not classname:
        if named := split_node_id(name):
            return named[0]
        # A file that could not be collected, or was skipped whole.
        if any(message.startswith("collection ") for _, message, _ in case.children.values()):
            return clean_path(file) or name.replace(".", "/") + ".py"
    elif classname.endswith(".py") or ".py::" in classname:
        return f"{clean_path(classname)}::{name}"
    elif file and _BARE_MODULE.fullmatch(classname) and "line" not in case.attributes and classname not in file:
        # PyTorch takes the last part of every classname for a class, even a module, and the rest for the file.
        classname, file = f"{file.removesuffix('.py')}.{classname}".replace("/", "."), ""
    return node_id(classname, name, file)


def _verdict(children: Children, is_lit: bool) -> tuple[Outcome, bool, Text]:
    if not children:
        return _PLAIN_PASS
    retry = next(filter(None, map(children.get, _RETRIES)), None)
    failure = children.get("failure") or children.get("error")
    if failure or (retry and "skipped" not in children):
        kind, message, body = failure or retry or ("", "", Clip())
        output = "\n".join(str(children[tag][2]) for tag in ("system-out", "system-err") if tag in children)
        text = Text(message, str(body), output)
        if not failure:
            return "pass", True, text
        if kind == "UnexpectedSuccess" or (is_lit and _LIT_PASSED.search(text.traceback)):
            return "xpass", False, text
        outcome, text = lit_failure(text.traceback or message) if is_lit else ("fail", text)
        return outcome, False, text
    if "skipped" in children:
        kind, message, body = children["skipped"]
        if message == "xfail-marked test passes unexpectedly":
            return "xpass", False, Text()
        expected = "xfail" in kind.lower() or message.startswith("expected test failure")
        return "xfail" if expected else "skip", False, Text(message or str(body).strip())
    return _PLAIN_PASS


def _stated_outcome(attributes: Mapping[str, str]) -> tuple[Outcome | None, str]:
    """The worse of the two, and the attribute that says so. None for a word that is not known."""
    stated = [
        (_OUTCOMES.get(word), f'{name}="{attributes[name]}"')
        for name in ("status", "result")
        if (word := _SEPARATOR.sub("", attributes.get(name, "")).lower())
    ]
    return min(stated, key=lambda said: _WORST_FIRST.index(said[0])) if stated else ("pass", "")


def _outranks(stated: Outcome, of_children: Outcome) -> bool:
    """An attribute can make a result worse or say how it failed, but it cannot undo a <failure>."""
    return stated != "pass" if of_children == "pass" else stated in BAD and of_children in ("skip", "fail")


def _without_colours(text: Text) -> Text:
    """pytest spells the escape character `#x1B`. Left in, the same failure in a log would look like another."""
    if "#x1B[" not in "".join(text):
        return text
    return Text(*(printable(part.replace("#x1B[", "\x1b[")) if "#x1B[" in part else part for part in text))


def add_case(report: ParsedFile, texts: Texts, case: CaseElement) -> str | None:
    """Returns the test, unless the element stands for none."""
    attributes = case.attributes
    classname, name = attributes.get("classname", ""), attributes.get("name", "")
    if not name:
        report.note_stop("the runner was interrupted in a test that it does not name")
        return None
    lit_test = _lit_test(case, classname, name)
    outcome, flaky, text = _verdict(case.children, lit_test is not None)
    if case.children:
        text = _without_colours(text)
    if "status" in attributes or "result" in attributes:
        stated, words = _stated_outcome(attributes)
        if stated is None and outcome == "pass":
            report.note_stop(short_line(f"{words} is not understood, so there is no result for {name}"))
            return None
        if stated and _outranks(stated, outcome):
            outcome, flaky, text = stated, False, text if any(text) else Text(words)
    if name.startswith(FIXTURES) and name.partition(" ")[0] in FIXTURES:
        if outcome in BAD:
            fixture = name if " " in name else f"{name} ({classname})"
            note_fixture_error(report, texts, fixture, text, attributes.get("file", ""))
        return None
    if (classname, name) == ("pytest", "internal"):
        report.note_stop(f"pytest had an internal error: {short_line(exception_in(text.traceback))}")
        return None
    subtest = None if lit_test or " " not in name else _SUBTEST.fullmatch(name)
    test = lit_test or _python_test(case, classname, subtest[1] if subtest else name)
    if lit_test and text.summary.startswith("Test not selected"):
        report.lists_all = False
    elif lit_test and text.summary == "User interrupt":
        report.leave_unfinished(test)
    elif not (subtest and outcome not in BAD and test in report.results and report.results[test].outcome in BAD):
        seconds, suite = _seconds(attributes.get("time", "")), _suite(case.suite, report.name)
        report.add(test, Reported(outcome, seconds, suite, flaky, texts.put(text) if any(text) else 0))
    return test
