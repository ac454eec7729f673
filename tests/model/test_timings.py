"""When a launch is slower, on seeded numbers."""

import random

import pytest

from optrack.model.kernel_changes import Difference, with_speed
from optrack.model.timings import TimeChange, Timing, chance, pair_launches


def noisy(rng, microseconds, noise=0.02, count=60):
    """One sample in twenty is disturbed."""
    return [microseconds * rng.lognormvariate(0, noise) * (3 if rng.random() < 0.05 else 1) for _ in range(count)]


def speed(before, after, again=None, seed=0, **how):
    rng = random.Random(seed)
    fresh = again and Timing(*(noisy(rng, side, **how) for side in reversed(again)))
    return TimeChange("a", "a", Timing(noisy(rng, before, **how)), Timing(noisy(rng, after, **how)), fresh).speed


def test_the_rank_test_gives_the_textbooks_figures():
    # U is 17 of 20, and then 7 of 9 with three pairs of ties: z is 6.5 / √(50/3), and 2 / √4.95.
    assert chance([20, 11, 17, 12], [19, 22, 16, 29, 24]) == pytest.approx(0.05567, abs=1e-5)
    assert chance([1, 2, 3], [2, 3, 4]) == pytest.approx(0.18434, abs=1e-5)
    assert chance([5.0] * 10, [5.0] * 10) == 1


def test_equal_kernels_are_never_slower_and_a_tenth_more_always_is():
    assert {speed(50, 50, seed=seed, noise=0.05) for seed in range(200)} == {"same"}
    assert {speed(50, 55, (50, 55), seed) for seed in range(200)} == {"slower"}


@pytest.mark.parametrize(
    ("before", "after", "again", "verdict"),
    [
        (50, 55, None, "maybe_slower"),
        (55, 50, None, "maybe_faster"),
        (55, 50, (55, 50), "faster"),
        # The machine was slower on the second day, and is so for both binaries.
        (50, 60, (60, 60), "same"),
        (50, 60, (60, 50), "same"),
        # With no binary to take turns with, the base's own samples stand.
        (50, 60, (60,), "slower"),
        (50, 60, (50,), "same"),
        # Beyond doubt, and too small.
        (50, 51.5, (50, 51.5), "same"),
        (3, 6, (3, 6), "too_short"),
        (3, 30, (3, 30), "slower"),
    ],
)
def test_both_measurements_have_to_agree(before, after, again, verdict):
    assert speed(before, after, again) == verdict


def test_a_large_effect_is_not_enough_without_the_rank_test():
    before = [20.0, 40.0, 60.0, 80.0, 100.0] * 2
    assert TimeChange("a", "a", Timing(before), Timing([1.2 * each for each in before])).speed == "too_noisy"
    assert TimeChange("a", "a", Timing(before), Timing([100 + each for each in before])).speed == "maybe_slower"
    # A fresh measurement that is too scattered to confirm a slowdown has not refuted it either.
    scattered = Timing([1.2 * each for each in before], before)
    assert TimeChange("a", "a", Timing([50.0] * 10), Timing([60.0] * 10), scattered).speed == "too_noisy"


def test_launches_pair_by_id_then_by_kernel_then_fastest_first():
    def run(**launches):
        return {case: Timing([time], (), kernel, work) for case, (time, kernel, work) in launches.items()}

    base = run(a=(1, "k", "w"), b=(9, "k", "w"), c=(5, "x", "w"), d=(3, "y", "w"), e=(1, "k", "small"))
    new = run(a=(7, "k", "w"), f=(1, "k", "w"), g=(2, "p", "w"), h=(8, "q", "w"), i=(1, "k", "large"))
    assert pair_launches(base, new) == {"a": "a", "f": "b", "g": "d", "h": "c"}


@pytest.mark.parametrize(
    ("figures", "time", "change"),
    [
        ("helped", "slower", "hurt"),
        ("helped", "maybe_slower", "changed"),
        ("hurt", "faster", "changed"),
        ("same", "faster", "helped"),
        ("same", "too_short", "same"),
        ("hurt", "same", "hurt"),
    ],
)
def test_a_confirmed_time_outweighs_the_other_figures(figures, time, change):
    assert with_speed(Difference(figures), time).change == change
