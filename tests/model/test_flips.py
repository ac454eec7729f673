from itertools import product

import pytest
from expecttest import assert_expected_inline

from optrack.model.flips import change_between, drifted
from optrack.model.results import Result, derive

STATES = {
    "absent": None,
    "skip": Result("c", "skip"),
    "pass": Result("c", "pass"),
    "xpass": Result("c", "xpass"),
    "xfail": Result("c", "xfail", "mismatch"),
    "mismatch": Result("c", "fail", "mismatch"),
    "oom": Result("c", "fail", "oom"),
    "crash": Result("c", "crash"),
    "timeout": Result("c", "timeout"),
    "flaky": Result("c", "fail", "mismatch", flaky=True),
    "retried": Result("c", "pass", flaky=True),
}


def test_the_whole_flip_table():
    def cell(before, after):
        change, alarming = change_between(before, after) or (".", False)
        return change[:5].upper() if alarming else change[:5]

    rows = [["", *STATES], *([name, *(cell(old, new) for new in STATES.values())] for name, old in STATES.items())]
    # Rows are before, columns after; capitals fail a check.
    assert_expected_inline(
        "\n".join("".join(word.ljust(9) for word in row).rstrip() for row in rows),
        """\
         absent   skip     pass     xpass    xfail    mismatch oom      crash    timeout  flaky    retried
absent   .        .        appea    appea    appea    APPEA    APPEA    APPEA    APPEA    APPEA    APPEA
skip     .        .        appea    appea    appea    APPEA    APPEA    APPEA    APPEA    APPEA    APPEA
pass     VANIS    VANIS    .        .        REGRE    REGRE    REGRE    REGRE    REGRE    FLAKY    FLAKY
xpass    VANIS    VANIS    .        .        REGRE    REGRE    REGRE    REGRE    REGRE    FLAKY    FLAKY
xfail    VANIS    VANIS    fixed    fixed    .        REGRE    REGRE    REGRE    REGRE    FLAKY    FLAKY
mismatch VANIS    VANIS    fixed    fixed    chang    .        CHANG    CHANG    CHANG    FLAKY    FLAKY
oom      VANIS    VANIS    fixed    fixed    chang    CHANG    .        CHANG    CHANG    CHANG    FLAKY
crash    VANIS    VANIS    fixed    fixed    chang    CHANG    CHANG    .        CHANG    CHANG    FLAKY
timeout  VANIS    VANIS    fixed    fixed    chang    CHANG    CHANG    CHANG    .        CHANG    FLAKY
flaky    VANIS    VANIS    flaky    flaky    flaky    flaky    CHANG    CHANG    CHANG    flaky    flaky
retried  VANIS    VANIS    flaky    flaky    flaky    flaky    flaky    flaky    flaky    flaky    flaky""",
    )


def test_a_case_with_other_inputs_is_never_fixed():
    for before, after in product(filter(None, STATES.values()), repeat=2):
        verdict = change_between(before._replace(inputs_id=1), after._replace(inputs_id=2))
        assert verdict is None or verdict[0] != "fixed"


def test_another_cause_of_the_same_kind_is_shown_and_fails_nothing():
    assert change_between(STATES["oom"]._replace(cause_id=1), STATES["oom"]._replace(cause_id=2)) == ("changed", False)


@pytest.mark.parametrize(
    ("after", "drifts"),
    [
        ({"output_hash": 2}, True),
        ({}, False),
        ({"output_hash": None}, False),
        ({"output_hash": 2, "inputs_id": 2}, False),
        ({"output_hash": 2, "outcome": "fail"}, False),
    ],
)
def test_drift(after, drifts):
    before = Result("c", "pass", inputs_id=1, output_hash=1)
    assert drifted(before, before._replace(**after)) is drifts


@pytest.mark.parametrize(
    ("attempts", "outcome", "flaky", "order_dependent"),
    [
        ("first:pass repeat:pass", "pass", False, False),
        ("first:fail confirm:fail confirm:fail", "fail", False, False),
        ("first:fail confirm:pass confirm:pass", "fail", True, False),
        ("first:pass repeat:pass repeat:timeout", "timeout", True, False),
        ("first:fail confirm:crash", "crash", False, False),
        ("first:pass repeat:skip", "pass", True, False),
        ("first:fail confirm:pass confirm:pass replay:fail", "fail", False, True),
        ("first:fail confirm:pass replay:pass", "fail", True, False),
        ("first:fail confirm:pass confirm:fail replay:fail", "fail", True, False),
    ],
)
def test_the_worst_attempt_speaks(attempts, outcome, flaky, order_dependent):
    result = derive([(role, Result("c", symptom)) for role, symptom in (word.split(":") for word in attempts.split())])
    assert (result.outcome, result.flaky, result.order_dependent) == (outcome, flaky, order_dependent)
    assert result.attempts == len(attempts.split())


def test_output_that_moves_between_attempts_is_no_basis_for_drift():
    assert derive([("first", Result("c", "pass", output_hash=n)) for n in (1, 2)]).output_varies
