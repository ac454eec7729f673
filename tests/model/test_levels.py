import math
import random

import pytest

from optrack.model.levels import Level, _sigmas

ACCEPTED = ("faster",)


def level_after(*values, follows=ACCEPTED):
    level = Level()
    for value in values:
        level.take([math.log(value)], 1, follows)
    return level


def read(level, *attempts, cases=1):
    return level.read([math.log(each) for each in attempts], cases).speed


STEADY = (100, 100.4, 99.7, 100.2, 99.9, 100.1, 99.6, 100.3)
NOISY = (100, 108, 93, 104, 97, 111, 91, 101)


@pytest.mark.parametrize(
    ("history", "attempts", "speed"),
    [
        ((100,), (109,), "same"),
        ((100,), (112,), "maybe_slower"),
        ((100,), (112, 112), "slower"),
        ((100,), (150, 100), "same"),
        ((100,), (150, 150, 100, 100), "same"),
        ((100,), (80,), "maybe_faster"),
        ((100,), (130, 115, 130), "slower"),
        (STEADY, (200, 150, 200), "slower"),
        (STEADY, (200, 100, 200), "slower"),
        ((100, 130), (130.5,), "slower"),
        (STEADY, (104.5,), "same"),
        (STEADY, (106,), "slower"),
        (STEADY, (94,), "faster"),
        (NOISY, (115,), "same"),
        (NOISY, (135,), "maybe_slower"),
        (NOISY, (135, 137, 133), "slower"),
        (NOISY, (200,), "slower"),
    ],
)
def test_a_value_is_held_to_its_own_history(history, attempts, speed):
    assert read(level_after(*history), *attempts) == speed


def test_the_more_cases_there_are_the_further_one_may_stray():
    assert [read(level_after(*NOISY), 135, cases=count) for count in (1, 5000)] == ["maybe_slower", "same"]


@pytest.mark.parametrize("weekly", [0.5, 1, 2, 4, 9])
@pytest.mark.parametrize("settled", [(), STEADY])
def test_a_creep_is_caught_however_often_it_is_accepted(settled, weekly):
    rng, level, value = random.Random(1), level_after(*settled), 100
    while read(level, value) == "same":
        level.take([math.log(value) + rng.gauss(0, 0.002)], 1, ACCEPTED)
        value += weekly
        assert value <= 111 + weekly


def test_a_slowdown_that_stands_does_not_become_the_level_or_its_noise():
    level = level_after(*STEADY, *[120] * 40)
    assert [read(level, value) for value in (120, 107, 100)] == ["slower", "slower", "same"]


def test_only_a_confirmed_speedup_tightens():
    assert read(level_after(100, 80), 100) == "same"
    assert read(level_after(*STEADY, 80), 100) == "slower"


@pytest.mark.parametrize("start", [(100, 150), (100, 100.5, 70), (100, 150, 100, 150)])
def test_wild_days_at_the_start_do_not_blind_it(start):
    assert read(level_after(*start, *STEADY[:5]), 107) == "slower"


@pytest.mark.parametrize(("freedom", "from_a_table"), [(3, 10.215), (7, 4.785), (29, 3.396)])
def test_its_bar_is_students(freedom, from_a_table):
    assert _sigmas(1, freedom) == pytest.approx(from_a_table, rel=0.03)
