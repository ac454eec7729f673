"""An entry of a user's set that matches nothing leaves the run without a verdict."""

from types import SimpleNamespace

import pytest
from real import QUICK, write

from optrack.model.selection import Selection, Selector
from optrack.runner.host import Cache
from optrack.runner.op_samples import SMOKE, find_samples
from optrack.runner.process import Answer

#: Its torch has one test, of two samples.
HOST = SimpleNamespace(slots=1, ask=lambda *_: Answer(fields={"ops": {"cumsum": ["float32"]}, "count": 2}))


def found(selectors, name):
    return find_samples(HOST, Cache("list"), Selection(tuple(selectors), name=name))


def test_only_an_entry_with_no_case_is_a_gap():
    empty = ["cumsumm:float32:0", "cumsum:int32:0", "cumsum:float32:5", "no*:float32:0"]
    assert list(found(map(Selector.parse, [*empty, "cumsum:float32:1-5"]), "weekly").gaps) == empty


def test_a_filter_that_empties_an_entry_is_no_gap():
    assert list(found(map(Selector.parse, ["cumsum:int32:0", "cumsumm:int32:0"]), None).gaps) == ["cumsumm:int32:0"]


@pytest.mark.parametrize("name", ["smoke", None])
def test_the_smoke_set_only_warns(name):
    assert found(SMOKE, name).missing and not found(SMOKE, name).gaps


@pytest.mark.torch
def test_run_says_why_it_has_no_verdict(optrack):
    write("optrack.toml", '[sets]\nweekly = ["empty:float32:0", "cumsumm:float32:0"]\n')
    ran = optrack("run", "--set", "weekly", *QUICK, "-j1")
    assert ran.code == 3 and "No verdict on cumsumm:float32:0: This torch has no op" in ran.out
