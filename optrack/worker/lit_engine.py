"""Runs an LLVM lit suite through the real lit, one test at a time."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import Any

import lit.discovery
import lit.main
import lit.worker

from .channel import Channel, Message, Refusal
from .hooks import around
from .verdicts import worst

_OUTCOMES = {
    **dict.fromkeys(("PASS", "FLAKYPASS", "FIXED"), "pass"),
    **dict.fromkeys(("FAIL", "UNRESOLVED"), "fail"),
    **dict.fromkeys(("UNSUPPORTED", "SKIPPED", "EXCLUDED"), "skip"),
    **{"XFAIL": "xfail", "XPASS": "xpass", "TIMEOUT": "timeout"},
}
# lit's own shell reports a signal as a negative status, and bash as 128 plus the signal.
_SIGNALLED = re.compile(
    r"(?:^Exit Code:|command failed with exit status:) (-(?:4|6|7|8|9|11)|13[24-79])$", re.MULTILINE
)
_DIAGNOSTIC = re.compile(
    r"^(?:# \| )?((?!# error: command failed)(?!# RUN).*\berror: .*)$", re.MULTILINE | re.IGNORECASE
)


class _Served(BaseException):
    """Leaves lit before its summary, whose status would count the failing tests a second time."""


def _case_id(test: Any) -> str:
    return "/".join([test.suite.name, *test.path_in_suite])


def _verdict(result: Any) -> Message:
    code, output = result.code, result.output or ""
    # A suite may define result codes of its own.
    outcome = _OUTCOMES.get(code.name, "fail" if code.isFailure else "pass")
    if outcome in ("pass", "xpass"):
        return {"outcome": outcome, "flaky": code.name == "FLAKYPASS"}
    if outcome == "fail" and (signalled := _SIGNALLED.search(output)):
        return {"outcome": "crash", "message": f"A RUN line died with status {signalled[1]}.", "log": output}
    diagnostic = _DIAGNOSTIC.search(output)
    message = diagnostic[1] if diagnostic else output.strip().partition("\n")[0] or code.label
    return {"outcome": outcome, "message": message, "log": "" if outcome == "skip" else output}


def start(channel: Channel, setup: Message) -> None:
    if setup["config"]:
        raise Refusal("--config sets Inductor's options, which a lit suite never reads.")
    discovered: list[Any] = []
    scope: list[str] = []

    def tests_in_suite(original: Callable[..., Any], suite: Any, path: Any, *args: Any) -> Any:
        if not scope:
            scope.extend(["/".join([suite.name, *path, "*"]), "/".join([suite.name, *path])])
        return original(suite, path, *args)

    def find_tests(original: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        discovered.extend(original(*args, **kwargs))
        return list(discovered)

    def serve(original: Any, tests: list[Any], lit_config: Any, *rest: Any) -> None:
        # Two suites may have one name.
        selected: dict[str, list[Any]] = {}
        for test in tests:
            selected.setdefault(_case_id(test), []).append(test)

        def collect() -> Message:
            excluded = sorted(set(map(_case_id, discovered)) - set(selected))
            return {"cases": sorted(selected), "excluded": excluded, "scope": scope}

        def run(case: str, next_case: str | None = None, capture: str | None = None) -> Message:
            return worst([run_test(test) for test in selected.get(case, [])])

        def run_test(test: Any) -> Message:
            # lit passes on only a short list of variables, and a toggle is never on it.
            for name in setup["forward"]:
                test.config.environment.pop(name, None)
                test.config.environment.update({name: os.environ[name]} if name in os.environ else {})
            # This is where lit turns a result into XFAIL or XPASS.
            test.result = None
            test.setResult(lit.worker._execute(test, lit_config))
            return _verdict(test.result)

        channel.serve({"collect": collect, "warm": dict, "run": run})
        raise _Served

    around(lit.discovery, "find_tests_for_inputs", find_tests)
    around(lit.discovery, "getTestsInSuite", tests_in_suite)
    around(lit.main, "run_tests", serve)
    sys.argv = ["lit", setup["path"], *setup["args"]]
    try:
        lit.main.main()
    except _Served:
        return
    except SystemExit as stop:
        sys.stdout.flush()
        raise Refusal(f"lit stopped with status {stop.code} before it ran any test.") from stop
