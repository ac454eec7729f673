import math

import pytest
from stored import attempt, dump, store_run

from optrack.model.errors import InputError, NoVerdict
from optrack.model.results import Artifact, Mismatch
from optrack.store import interned, recording, results, runs

CASE = "lerp:float16:0"


def test_further_attempts_change_the_result_and_the_counts(db):
    run = store_run(db, {CASE: "pass"})
    recording.record(db, run.id, attempt(CASE, "mismatch", role="repeat"))
    result = recording.record(db, run.id, attempt(CASE, "pass", role="confirm"))
    assert result == results.one(db, run.id, CASE)
    assert (result.symptom, result.flaky, result.bad_attempts, result.attempts) == ("mismatch", True, 1, 3)
    assert [role for role, _ in results.attempts(db, run.id, CASE)] == ["first", "repeat", "confirm"]
    assert runs.get(db, run.id).counts == {"fail": 1}


def test_figures_that_are_not_finite_survive(db):
    run = store_run(db, {CASE: attempt("", "mismatch", mismatch=Mismatch(1, 2, math.nan, math.inf))})
    figures = interned.detail(db, results.one(db, run.id, CASE)).mismatch
    assert math.isnan(figures.max_abs) and figures.max_rel == math.inf


def test_long_messages_and_logs_keep_both_ends(db):
    text = "start" + "x" * 1_000_000 + "end"
    result = results.one(db, store_run(db, {CASE: attempt("", "crash", message=text, log=text)}).id, CASE)
    for kept, limit in ((interned.detail(db, result).message, 4_000), (interned.log(db, result), 32_000)):
        assert kept.startswith("start") and kept.endswith("end") and len(kept) < limit + 50


def test_a_kernel_text_is_stored_once_and_only_when_asked(db):
    ran = attempt(CASE, "pass", artifacts=(Artifact("k", "source", 5, b"text"),))
    recording.record(db, store_run(db, {}).id, ran)
    assert interned.text(db, 5) is None
    store_run(db, {CASE: ran, "sum:bool:0": ran})
    assert (interned.text(db, 5), db.value("SELECT count(*) FROM texts")) == (b"text", 1)


def test_the_journal_holds_what_started_and_did_not_finish(db):
    run = store_run(db, {})
    for case in ("a:bool:0", "b:bool:0", "b:bool:0", "c:bool:0"):
        recording.journal_start(db, run.id, case)
    recording.record(db, run.id, attempt("a:bool:0", "pass"))
    recording.journal_withdraw(db, run.id, "c:bool:0")
    assert recording.unfinished_starts(db, run.id) == {"b:bool:0": 2}


def test_a_secret_never_reaches_the_file(db):
    store_run(db, {}, env={"TORCH_HUB_TOKEN": "made-up-value"})
    assert "made-up-value" not in "".join(dump(db.path))


def test_runs_are_named_by_id_label_and_position(db):
    with pytest.raises(NoVerdict):
        runs.resolve(db, "latest")
    store_run(db, {}, label="a"), store_run(db, {}, label="a")
    store_run(db, {}, label="imported", started="2020-01-01T00:00:00Z"), store_run(db, {}, purpose="bisect", label="a")
    names = ["a", "latest", "latest~1", "latest~2", "4", "imported"]
    assert [runs.resolve(db, name).id for name in names] == [2, 2, 1, 3, 4, 3]
    for name, words in (("latest~3", "oldest"), ("9", "no run 9"), ("importd", "mean imported"), ("9" * 30, "label")):
        with pytest.raises(InputError, match=words):
            runs.resolve(db, name)


@pytest.mark.parametrize("label", ["7", "latest", "latest~2", " "])
def test_a_label_that_reads_as_something_else_is_refused(db, label):
    with pytest.raises(InputError, match="choose another"):
        store_run(db, {}, label=label)
