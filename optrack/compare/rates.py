"""The two pass rates of Intel's reports."""

from collections.abc import Mapping
from typing import NamedTuple

from optrack.model.results import PASSING
from optrack.model.runs import Run
from optrack.store import runs
from optrack.store.database import Db


class PassRates(NamedTuple):
    passed: int
    total: int
    #: Passed over total, and the same with expected failures left out of the total. None when that total is 0.
    rate: float | None
    rate_without_xfail: float | None


def pass_rates(counts: Mapping[str, int]) -> PassRates:
    passed, total = sum(counts.get(outcome, 0) for outcome in PASSING), sum(counts.values())
    expected_to_pass = total - counts.get("xfail", 0)
    return PassRates(
        passed, total, passed / total if total else None, passed / expected_to_pass if expected_to_pass else None
    )


def rates_by_suite(db: Db, run: Run) -> dict[str, PassRates]:
    return {suite: pass_rates(counts) for suite, counts in runs.counts_by_suite(db, run.id).items()}


def percent(rate: float | None) -> str:
    """Never rounds one failure in 75,000 up to 100%."""
    if rate is None:
        return "-"
    return "100%" if rate == 1 else f"{min(rate, 0.9999):.2%}"
