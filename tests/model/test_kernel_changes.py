from itertools import count

import pytest
from kernel_runs import kernel

from optrack.model.kernel_changes import difference
from optrack.model.kernel_limits import Built, Limits, excesses
from optrack.model.kernels import Stats
from optrack.model.runs import Run

SPILLS = {"spills": True, "spill_bytes": 2_000}
FEWER = {"spills": True, "spill_bytes": 900}
COUNTED = {"stage": "ptx", "simd": None}


@pytest.mark.parametrize(
    ("before", "after", "change", "events"),
    [
        ({}, {}, "same", ""),
        ({}, {"code": 1_001}, "hurt", ""),
        ({}, {"code": 999}, "helped", ""),
        ({"shared_bytes": 0}, {"code": 999, "shared_bytes": 64}, "changed", ""),
        ({}, {"code": 500, **SPILLS}, "hurt", "first_spill"),
        (FEWER, {"code": 500, **SPILLS}, "hurt", ""),
        (SPILLS, FEWER, "helped", ""),
        (SPILLS, {}, "helped", "spill_gone"),
        # It fell under Triton's threshold for a retry, and so lost its registers.
        ({"registers": 256, **SPILLS}, {"code": 900, **FEWER}, "changed", "register_mode"),
        ({"registers": 256}, FEWER, "hurt", "first_spill register_mode"),
        ({"registers": 256}, {"code": 900}, "changed", "register_mode"),
        ({}, {"registers": 256, "code": 900}, "hurt", "register_mode"),
        (FEWER, {"registers": 256}, "changed", "register_mode spill_gone"),
        ({}, {"simd": 32, "code": 900}, "changed", "simd"),
        ({}, {"simd": 8, "code": 900}, "hurt", "simd"),
        (COUNTED, {**COUNTED, "registers": 96}, "helped", ""),
        (COUNTED, {**COUNTED, "registers": 255}, "hurt", ""),
        # Unknown is not zero.
        ({"spills": None}, SPILLS, "same", ""),
        ({"spills": True}, SPILLS, "same", ""),
        ({"simd": None, "registers": None}, {"shared_bytes": 64}, "same", ""),
        ({"microseconds": 1.0}, {"microseconds": 2.0}, "same", ""),
    ],
)
def test_the_change_and_what_is_named(before, after, change, events):
    found = difference(kernel("k", **before), kernel("k", **after), same_compiler=False)
    assert (found.change, " ".join(found.events)) == (change, events)


def test_estimates_are_compared_within_one_version_only():
    before, after = (kernel("k", spills=True, spill_estimate=n) for n in (251, 52))
    across, within = difference(before, after, False), difference(before, after, True)
    assert (across.change, across.spills_not_compared) == ("same", True)
    assert (within.change, within.spills_not_compared) == ("helped", False)


def test_kernels_of_which_nothing_is_known_are_not_the_same():
    assert difference(kernel("k")._replace(stats=Stats()), kernel("k"), True) is None


def past(limits, *builds, forced=True):
    runs = (Run({"igc": "2.40"}, "recompile", id=n) for n in count(1))
    *accepted, now = (Built(kernel("k", **each), next(runs), forced) for each in builds)
    return [(excess.limit, excess.since.title) for excess in excesses(accepted, now, limits)]


def test_a_limit_may_be_reached_but_not_passed():
    limits = Limits(max_code_growth=10)
    assert past(limits, {}, {"code": 1_100}) == []
    assert past(limits, {}, {"code": 1_101}) == past(Limits(0), {}, {"code": 1_001}) == [("max_code_growth", "run 1")]
    assert past(limits, {}, {"simd": 8, **SPILLS}) == []


def test_a_first_spill_is_past_any_limit_on_spills():
    assert past(Limits(max_spill_growth=1_000), {}, {"spills": True}) == [("max_spill_growth", "run 1")]
    assert past(Limits(max_spill_growth=1_000), FEWER, SPILLS) == []


def test_growth_adds_up_until_an_excess_is_accepted():
    limits, weeks = Limits(max_code_growth=10), [{"code": code} for code in (1_000, 1_060, 1_120, 1_180)]
    assert past(limits, *weeks[:2]) == past(limits, *weeks) == []
    assert past(limits, *weeks[:3]) == [("max_code_growth", "run 1")]
    assert past(limits, *weeks, forced=False) == [("max_code_growth", "run 2")]


def test_spills_that_could_not_be_told_are_no_change_once_they_can():
    unknown, first = kernel("k", spills=None), Stats(1_000, 128, simd=16, spills=True)
    retried = kernel("k", 1_200, registers=256, first_try=first)
    for same_compiler in (True, False):
        assert difference(unknown, retried, same_compiler)[:2] == ("same", ())
    assert difference(kernel("k"), retried, True)[:2] == ("hurt", ("register_mode",))
    assert difference(unknown, retried._replace(first_try=first._replace(code_bytes=1_100)), True).change == "hurt"
