"""Runs and baselines."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optrack.model.cases import Case
from optrack.model.errors import InputError, NoVerdict, did_you_mean
from optrack.model.known import joined
from optrack.model.run_options import RunOptions
from optrack.model.runs import SIDE_PURPOSES, Run, baseline_among, now
from optrack.model.secrets import mask, mask_values
from optrack.model.selection import Selection
from optrack.model.stack import full_stack
from optrack.model.text import listing
from optrack.model.variant import Variant
from optrack.store import interned, observing
from optrack.store.connection import Db

BASELINE = "baseline"
_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")


def check_label(label: str | None) -> None:
    if label is not None and (not label.strip() or label.isdecimal() or _LATEST.fullmatch(label)):
        raise InputError(f"The label {label!r} would read as a run's id or position; choose another.")


def _columns(run: Run) -> dict[str, Any]:
    return {
        "label": run.label and interned.storable(run.label),
        "note": run.note and interned.storable(run.note),
        "purpose": run.purpose,
        "engine": run.engine,
        "complete": run.complete,
        "started": run.started,
        "stack": json.dumps({name: value and mask(value) for name, value in full_stack(run.stack).items()}),
        "env": json.dumps(mask_values(run.variant.env), sort_keys=True),
        "config": json.dumps(mask_values(run.variant.config), sort_keys=True),
        "selection": json.dumps(run.selection.to_json()),
        "options": json.dumps(run.options.to_json()),
        "warnings": json.dumps(list(map(interned.storable, run.warnings))),
        "stopped": run.stopped and interned.storable(run.stopped),
        "planned": run.planned,
    }


def create(db: Db, run: Run, plan: Sequence[str] | None = None, found: Sequence[str] | None = None) -> Run:
    """Without a plan, as for an import, the run's cases are those that it has results for."""
    check_label(run.label)
    row = {"uid": run.uid or uuid.uuid4().hex, **_columns(run)}
    with db.transaction():
        sql = f"INSERT INTO runs ({', '.join(row)}) VALUES (?{', ?' * (len(row) - 1)})"
        run_id = db.execute(sql, list(row.values())).lastrowid or 0
        if plan is not None:
            set_plan(db, run_id, plan, plan if found is None else found)
    return get(db, run_id)


def set_plan(db: Db, run_id: int, plan: Sequence[str], found: Sequence[str]) -> None:
    with db.transaction():
        ids = interned.case_list_id(db, plan), interned.case_list_id(db, found)
        db.execute("UPDATE runs SET planned = ?, plan_id = ?, found_id = ? WHERE id = ?", [len(plan), *ids, run_id])


def set_deselected(db: Db, run_id: int, cases: Sequence[str]) -> None:
    if cases:
        with db.transaction():
            db.execute("UPDATE runs SET deselected_id = ? WHERE id = ?", [interned.case_list_id(db, cases), run_id])


def deselected(db: Db, run_id: int) -> list[str]:
    """The tests that are there, and that the suite's own filter left out."""
    list_id = db.value("SELECT deselected_id FROM runs WHERE id = ?", [run_id])
    return interned.case_list(db, list_id) if list_id else []


def update(db: Db, run_id: int, **changes: Any) -> Run:
    """Changes the named fields of `Run`. A complete run goes into the log as it then stands."""
    with db.transaction():
        row = _columns(replace(get(db, run_id), **changes))
        db.execute(f"UPDATE runs SET {', '.join(f'{name} = ?' for name in row)} WHERE id = ?", [*row.values(), run_id])
        run = get(db, run_id)
        if changes.keys() & {"complete", "options"}:
            observing.log_run(db, run)
    return run


def _select(db: Db, where: str, parameters: Sequence[Any] = ()) -> list[Run]:
    wanted = f"SELECT id, id IN (SELECT run_id FROM baselines) FROM runs WHERE {where} ORDER BY started, id"
    ids = dict(db.rows(wanted, parameters))
    # Whether an accepted run is still the baseline depends on the others.
    found = {run.id: run for run in baselines(db)} if any(ids.values()) else {}
    others = json.dumps([key for key in ids if key not in found])
    found |= {run.id: run for run in _read(db, "WHERE id IN (SELECT value FROM json_each(?))", [others])}
    return [found[key] for key in ids if key in found]


def _read(db: Db, clauses: str, parameters: Sequence[Any] = ()) -> list[Run]:
    rows = db.rows(
        f"""SELECT stack, env, config, selection, options, warnings,
            (SELECT json_group_object(outcome, total) FROM
                (SELECT outcome, sum(n) AS total FROM counts WHERE run_id = runs.id AND n GROUP BY outcome)),
            runs.id, uid, label, note, purpose, engine, complete, started, stopped, planned,
            runs.id IN (SELECT run_id FROM baselines)
        FROM runs {clauses}""",
        parameters,
    )
    return [_run_from(row) for row in rows]


def _run_from(row: Sequence[Any]) -> Run:
    stack, env, config, selection, options, warnings, counts = map(json.loads, row[:7])
    run_id, uid, label, note, purpose, engine, complete, started, stopped, planned, accepted = row[7:]
    return Run(
        stack=full_stack(stack),
        engine=engine,
        variant=Variant(env, config),
        selection=Selection.from_json(selection),
        id=run_id,
        uid=uid,
        label=label,
        note=note,
        purpose=purpose,
        complete=bool(complete),
        started=started,
        options=RunOptions.from_json(options),
        warnings=tuple(warnings),
        stopped=stopped,
        planned=max(planned, sum(counts.values())),
        counts=counts,
        accepted=bool(accepted),
    )


def listed(db: Db, with_bisect_steps: bool = False) -> list[Run]:
    """Oldest first."""
    everything = db.remembered("runs", lambda: _select(db, "1"))
    return [run for run in everything if with_bisect_steps or run.purpose != "bisect"]


def get(db: Db, run_id: int) -> Run:
    for run in _select(db, "id = ?", [run_id]):
        return run
    raise InputError(f"There is no run {run_id} in {db.path}; `optrack runs` lists them.")


def by_uid(db: Db, uid: str) -> Run | None:
    return next(iter(_select(db, "uid = ?", [uid])), None)


def resolve(db: Db, name: str, beside: Run | None = None) -> Run:
    """By id, by label (its newest run), `latest`, `latest~N`, or `baseline`: of several, that of the run beside it."""
    if name.isdecimal() and len(name) < 18:
        return get(db, int(name))
    if latest := _LATEST.fullmatch(name):
        ids = db.rows(f"SELECT id FROM runs WHERE purpose NOT IN {SIDE_PURPOSES} ORDER BY started DESC, id DESC")
        if not ids:
            raise NoVerdict(f"There are no runs in {db.path} yet. Start with `optrack run`.")
        if (back := int(latest[1] or 0)) >= len(ids):
            raise InputError(f"There is no {name}: the oldest run is latest~{len(ids) - 1}.")
        return get(db, ids[back][0])
    if labelled := _select(db, "label = ? AND purpose != 'bisect'", [interned.storable(name)]):
        return labelled[-1]
    if name == BASELINE:
        return _the_baseline(db, beside)
    labels = {"latest", BASELINE, *(label for (label,) in db.rows("SELECT label FROM runs WHERE label IS NOT NULL"))}
    raise InputError(f"No run has the label {name!r}; `optrack runs` lists them.{did_you_mean(name, labels)}")


def _the_baseline(db: Db, beside: Run | None) -> Run:
    holding = [run for run in baselines(db) if run.is_baseline]
    if not holding:
        raise NoVerdict(f"There is no baseline in {db.path} yet. Make the first with `optrack check --accept`.")
    if len(holding) == 1:
        models = [run.stack["device_name"] for run in (holding[0], beside) if run]
        # Another model's failures were never accepted on this one.
        if beside and None not in models and models[0] != models[1]:
            raise NoVerdict(
                f"{models[1]} has no baseline. To compare {beside.title} with that of {models[0]}, name it by its id,"
                f" {holding[0].id}."
            )
        return holding[0]
    beside = beside or resolve(db, "latest")
    if found := baseline_among(holding, beside):
        return found
    raise InputError(
        f"None of the baselines has the device model, variant and set of {beside.title}, so name one by its id:"
        f" {listing([run.title for run in holding], 10)}."
    )


def _cases(db: Db, run_id: int, column: str) -> list[Case]:
    if list_id := db.value(f"SELECT {column} FROM runs WHERE id = ?", [run_id]):
        return list(map(Case, interned.case_list(db, list_id)))
    return [
        Case(name)
        for (name,) in db.rows("SELECT name FROM results JOIN cases ON id = case_id WHERE run_id = ?", [run_id])
    ]


def has_plan(db: Db, run_id: int) -> bool:
    """False for an import, and for a run that stopped before it had found its cases."""
    return db.value("SELECT plan_id FROM runs WHERE id = ?", [run_id]) is not None


def attempts_made(db: Db, run_id: int) -> int:
    return int(db.value("SELECT total(attempts) FROM results WHERE run_id = ?", [run_id]))


def plan(db: Db, run_id: int) -> list[Case]:
    return _cases(db, run_id, "plan_id")


def found(db: Db, run_id: int) -> list[Case]:
    return _cases(db, run_id, "found_id")


def counts_by_suite(db: Db, run_id: int) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    query = "SELECT text, outcome, n FROM counts JOIN phrases ON id = suite_id WHERE run_id = ? AND n ORDER BY text"
    for suite, outcome, number in db.rows(query, [run_id]):
        counts.setdefault(suite, {})[outcome] = number
    return counts


def relabel(db: Db, run: Run, label: str | None, note: str | None) -> Run:
    with db.transaction():
        # Times are kept to the second, and an edit has to rank above the one that it replaces.
        later = "max(?, coalesce(strftime('%Y-%m-%dT%H:%M:%SZ', relabelled, '+1 second'), ''))"
        when, notes = db.rows(f"SELECT {later}, notes FROM runs WHERE id = ?", [now(), run.id])[0]
        if note != run.note:
            replaced = [[time, text, 1] for time, text, _ in json.loads(notes)]
            notes = json.dumps(replaced + [[when, interned.storable(note), 0]] if note else replaced)
        db.execute("UPDATE runs SET relabelled = ?, notes = ? WHERE id = ?", [when, notes, run.id])
        return update(db, run.id, label=label, note=note)


def relabellings(db: Db) -> list[tuple[str, str, str | None, str]]:
    """For each run whose label or note was edited: its uid, when, its label, and the history of its note."""
    return db.rows("SELECT uid, relabelled, label, notes FROM runs WHERE relabelled != ''")


def relabel_as_of(db: Db, run_id: int, when: str, label: str | None, notes: str) -> bool:
    """Carries another database's edits over. The later label wins, and a note stays unless an edit replaced it."""
    ours = db.rows("SELECT relabelled, label, notes, note FROM runs WHERE id = ?", [run_id])[0]
    when, label = max((ours[0], ours[1]), (when, label), key=lambda edit: (edit[0], edit[1] or ""))
    # Sorted, the entry that says that a text was replaced comes last.
    history = {(time, text): gone for time, text, gone in sorted(json.loads(ours[2]) + json.loads(notes))}
    note = joined(text for (_, text), gone in history.items() if not gone)
    row = when, label, json.dumps([[*entry, gone] for entry, gone in history.items()]), note
    db.execute("UPDATE runs SET relabelled = ?, label = ?, notes = ?, note = ? WHERE id = ?", [*row, run_id])
    return (label, note) != (ours[1], ours[3])


def any_accepted(db: Db) -> bool:
    return bool(db.value("SELECT 1 FROM acts WHERE kind = 'accept' LIMIT 1"))


def baselines(db: Db) -> list[Run]:
    """Every accepted run that is stored, in the order in which they were last accepted."""

    def read() -> list[Run]:
        accepted = _read(db, "JOIN baselines ON run_id = runs.id ORDER BY baselines.id")
        holding = {run.baseline_key: run.id for run in accepted}
        return [replace(run, is_baseline=holding[run.baseline_key] == run.id) for run in accepted]

    return list(db.remembered("baselines", read))


def current_baselines(db: Db) -> list[Run]:
    """The baseline of each device model, variant and set."""
    return [run for run in baselines(db) if run.is_baseline]
