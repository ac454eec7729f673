"""Runs an LLVM lit suite through the real lit, one test at a time."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

import lit.main
import lit.worker

from .. import private_names
from ..channel import Channel, Message, Refusal
from ..engine import Engine, worst
from ..hooks import around

_OUTCOMES = {
    **dict.fromkeys(("PASS", "FLAKYPASS", "FIXED"), "pass"),
    **dict.fromkeys(("FAIL", "UNRESOLVED"), "fail"),
    **dict.fromkeys(("UNSUPPORTED", "SKIPPED", "EXCLUDED"), "skip"),
    **{"XFAIL": "xfail", "XPASS": "xpass", "TIMEOUT": "timeout"},
}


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
    if outcome == "skip":
        return {"outcome": outcome, "message": output.strip().partition("\n")[0] or code.label, "log": ""}
    return {"outcome": outcome, "message": code.label, "log": output, "from_lit": True}


class LitEngine(Engine):
    def __init__(self, channel: Channel, setup: Message) -> None:
        super().__init__(channel, setup)
        if setup["config"]:
            raise Refusal("--config sets Inductor's options, which a lit suite never reads.")
        private_names.check("lit")
        self._discovered: list[Any] = []
        self._scope: list[str] = []
        # Two suites may have one name.
        self._selected: dict[str, list[Any]] = {}

    def main(self) -> None:
        around("lit.discovery.find_tests_for_inputs", self._find_tests)
        around("lit.discovery.getTestsInSuite", self._tests_in_suite)
        around("lit.main.run_tests", self._run_tests)
        sys.argv = ["lit", self.setup["path"], *self.setup["args"]]
        try:
            lit.main.main()
        except _Served:
            return
        except SystemExit as stop:
            sys.stdout.flush()
            raise Refusal(f"lit stopped with status {stop.code} before it ran any test.") from stop

    def _tests_in_suite(self, original: Callable[..., Any], suite: Any, path: Any, *args: Any) -> Any:
        self._scope = self._scope or ["/".join([suite.name, *path, "*"]), "/".join([suite.name, *path])]
        return original(suite, path, *args)

    def _find_tests(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        self._discovered.extend(original(*args, **kwargs))
        return list(self._discovered)

    def _run_tests(self, original: Any, tests: list[Any], lit_config: Any, *rest: Any) -> None:
        self._lit_config = lit_config
        for test in tests:
            self._selected.setdefault(_case_id(test), []).append(test)
        self.serve()
        raise _Served

    def collect(self) -> Message:
        excluded = sorted(set(map(_case_id, self._discovered)) - set(self._selected))
        return {"cases": sorted(self._selected), "excluded": excluded, "scope": self._scope}

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        return worst([self._run_test(test) for test in self._selected.get(case, [])])

    def _run_test(self, test: Any) -> Message:
        # lit passes on only a short list of variables, and a toggle is never on it.
        for name in self.setup["forward"]:
            test.config.environment.pop(name, None)
            test.config.environment.update({name: os.environ[name]} if name in os.environ else {})
        # This is where lit turns a result into XFAIL or XPASS.
        test.result = None
        test.setResult(lit.worker._execute(test, self._lit_config))
        return _verdict(test.result)


ENGINE = LitEngine
