from stored import store_run

from optrack.compare import timeline
from optrack.store import states


def test_only_a_change_of_state_counts_and_the_latest_is_dated(db):
    runs = [
        store_run(db, {"steady": "pass", "early": "pass", "late": "skip", "gap": "crash"}),
        store_run(db, {"steady": "pass", "early": "oom", "late": "skip"}),
        store_run(db, {}),
        store_run(db, {"early": "oom", "late": "pass", "gap": "crash", "new": "xfail", "shaky": ["pass", "oom"]}),
    ]
    ages = timeline.last_changes([states.of_run(db, run.id) for run in runs])
    assert {name: ages[key] for key, name in states.case_names(db, list(ages)).items()} == {
        "shaky": 0,
        "late": 2,
        "early": 3,
    }


def test_an_unknown_version_is_no_change_and_hides_none(db):
    runs = [store_run(db, {"a": "pass"}, {"igc": igc}) for igc in ("1.0", None, "1.0", None, "2.0")]
    vectors = {run.id: states.of_run(db, run.id) for run in runs}
    assert timeline.marks(timeline.columns(runs, "runs", vectors)) == {"igc": {0: "1.0", 4: "2.0"}}


def test_a_column_of_several_runs_holds_all_their_states(db):
    runs = [
        store_run(db, {"a": symptom}, env=env) for symptom, env in [("pass", {}), ("crash", {"X": "1"}), ("oom", {})]
    ]
    columns = timeline.columns(runs, "variants", {run.id: states.of_run(db, run.id) for run in runs})
    assert [(column.label, timeline.words(column.bits(1))) for column in columns] == [
        ("no toggles", ["pass", "fail"]),
        ("X=1", ["crash"]),
    ]
