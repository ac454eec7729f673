"""Runs any pytest suite, one test at a time, in the order that the supervisor asks for."""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

from .. import faults
from ..channel import Channel, Message, Refusal
from ..engine import Engine, synchronize, worst

#: The supervisor masks a parameter before it shortens it, so it needs the whole of any secret.
_PARAMETER_CHARACTERS = 8192


def _values(item: Any) -> dict[str, Any]:
    return dict(getattr(getattr(item, "callspec", None), "params", {}))


def _parameters(item: Any) -> dict[str, str]:
    shown = {name: str(getattr(value, "__name__", value)) for name, value in _values(item).items()}
    return {name: re.sub(r" at 0x[0-9a-f]+", "", text[:_PARAMETER_CHARACTERS]) for name, text in shown.items()}


def _plain_parameters(item: Any) -> dict[str, str]:
    """Those that pytest spells out in an id, and that could be a secret."""
    texts = {
        name: value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for name, value in _values(item).items()
        if isinstance(value, (str, bytes)) or (isinstance(value, int) and 1000 <= value < 10**100)
    }
    return {name: text[:_PARAMETER_CHARACTERS] for name, text in texts.items()}


def _message(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
    return str(crash.message) if crash else "\n".join(errors) or str(report.longreprtext)


def _verdict(reports: list[Any]) -> Message:
    """From the reports of a test's set-up, call and teardown, and of its subtests and reruns."""
    for report in reports:
        if report.failed and report.longreprtext.startswith(("[XPASS(strict)]", "Unexpected success")):
            return {"outcome": "xpass"}
        if report.failed:
            return {"outcome": "fail", "message": _message(report), "log": report.longreprtext}
    # A subtest's report has a context; one skipped subtest does not skip the test.
    own = [report for report in reports if not hasattr(report, "context")]
    for report in own:
        if hasattr(report, "wasxfail"):
            return {"outcome": "xpass"} if report.passed else {"outcome": "xfail", "message": _message(report)}
        if report.skipped:
            return {"outcome": "skip", "message": _message(report)}
    if not any(report.when == "call" for report in own):
        return {"outcome": "skip", "message": "pytest did not call the test."}
    return {"outcome": "pass", "flaky": any(report.outcome == "rerun" for report in reports)}


class PytestEngine(Engine):
    """It is a plugin of the pytest that it starts."""

    def __init__(self, channel: Channel, setup: Message) -> None:
        super().__init__(channel, setup)
        # Nothing in pytest keeps ids distinct.
        self._items: dict[str, list[Any]] = {}
        self._uncollected: dict[str, list[Any]] = {}
        self._deselected: list[Any] = []
        self._reports: list[Any] = []
        self._served = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        # Whatever the suite's settings ask of xdist, the supervisor does the spreading.
        vars(config.option).update(numprocesses=0, dist="no", tx=[], maxfail=0)
        yield

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._uncollected.setdefault(report.nodeid or os.path.basename(self.setup["path"]), []).append(report)

    def pytest_deselected(self, items: list[Any]) -> None:
        self._deselected += items

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str]:
        """Keeps pytest's dots out of each test's log."""
        return "", "", ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        outcome = yield
        try:
            synchronize(self.device)
        except RuntimeError as error:
            if outcome.excinfo is None:
                outcome.force_exception(error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        self._root = session.config.rootpath
        for item in session.items:
            self._items.setdefault(item.nodeid, []).append(item)
        if self.setup["config"]:
            from ..inductor import apply_config

            apply_config(self.setup["config"])
        self._served = True
        self.serve()
        # Failures have been charged to their cases, so that a failing status from here on is news.
        session.testsfailed, session.testscollected = 0, session.testscollected or 1
        return True

    def pytest_internalerror(self, excinfo: Any) -> None:
        if faults.raised_by_worker(excinfo.value) and not faults.is_from_code_under_test(excinfo.value):
            faults.report(excinfo.value)

    def collect(self) -> Message:
        path, separator, name = self.setup["path"].partition("::")
        inside = os.path.relpath(path, self._root) + separator + name
        scope = [f"{inside}/*"] if os.path.isdir(path) else [inside, f"{inside}::*", f"{inside}[*"]
        # The folder's name keeps the baselines of two whole suites apart.
        scope = ["*", os.path.basename(path)] if inside == "." else scope
        parameters: dict[str, dict[str, str]] = {}
        for item in itertools.chain(self._deselected, *self._items.values()):
            if plain := _plain_parameters(item):
                parameters.setdefault(item.nodeid, {}).update(plain)
        return {
            "cases": list({**self._uncollected, **self._items}),
            "excluded": [item.nodeid for item in self._deselected],
            "parameters": parameters,
            "scope": scope,
            "root": str(self._root),
        }

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        replies = [_verdict([report]) for report in self._uncollected.get(case, [])]
        items = self._items.get(case, [])
        for item, following in zip(items, [*items[1:], *self._items.get(next_case or "", []), None]):
            replies.append(self._run_item(item, following))
        return worst(replies)

    def _run_item(self, item: Any, following: Any) -> Message:
        with faults.recording("a test's parameters"):
            self.channel.note(params=_parameters(item))
        self.begin_case()
        self._reports = []
        with faults.code_under_test():
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        return self.end_case(_verdict(self._reports))

    def main(self) -> int:
        # As `python -m pytest` does.
        sys.path.insert(0, os.getcwd())
        # Its own, or what one worker leaves for --last-failed would change what the next collects.
        cache = f"{os.environ['TMPDIR']}/pytest-cache-{os.getpid()}"
        # Uncaptured, a test's last words reach the worker's log even when it crashes.
        options = ["--capture=no", "--color=no", "-o", f"cache_dir={cache}"]
        code = pytest.main([self.setup["path"], *self.setup["args"], *options], plugins=[self])
        if not self._served:
            sys.stdout.flush()
            raise Refusal(f"pytest stopped with {getattr(code, 'name', code)} before it ran any test.")
        return int(code)


ENGINE = PytestEngine
