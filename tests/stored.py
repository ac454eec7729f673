"""Stores made-up runs, for testing what reads them."""

import sqlite3
from contextlib import closing
from dataclasses import replace

from optrack.compare.waivers import Record
from optrack.model.kernel_limits import NO_LIMITS
from optrack.model.known import OF_A_SKIP_LIST
from optrack.model.results import KINDS, Attempt
from optrack.model.runs import Run
from optrack.model.selection import Selection, Selector
from optrack.model.variant import Variant
from optrack.store import known, log, recording, runs
from optrack.workflows import accept as accepting
from optrack.workflows.known_issues import opening_for

STACK = {"device": "xpu", "device_name": "Arc B580", "torch": "2.13.0", "triton_commit": "aaaa", "driver": "1.6.100"}
EVERYTHING = Selection((Selector("*"),), ("*",))


def attempt(case, symptom, **fields):
    """`way` is an outcome, a failure's kind, or a ready attempt."""
    if isinstance(symptom, Attempt):
        return replace(symptom, case=case)
    outcome, kind = ("fail", symptom) if symptom in KINDS else (symptom, None)
    return Attempt(case, outcome, kind, **{"suite": "opinfo", **fields})


def store_run(db, outcomes, stack=None, env=None, plan=None, **fields):
    """`outcomes` maps each case to a way, or to a list of them for several attempts."""
    fields = {"engine": "builtin", "complete": True, "selection": EVERYTHING, **fields}
    run = Run({**STACK, **(stack or {})}, variant=Variant(env or {}), **fields)
    with db.transaction():
        run = runs.create(db, replace(run, complete=False), plan or list(outcomes))
        for case, symptoms in outcomes.items():
            for symptom in symptoms if isinstance(symptoms, list) else [symptoms]:
                recording.record(db, run.id, attempt(case, symptom), keep_texts=True)
    return runs.update(db, run.id, complete=fields["complete"])


def accept(db, run):
    """As `baseline accept --force` does. `run` may be its id."""
    return accepting.accept(db, runs.get(db, getattr(run, "id", run)), True, NO_LIMITS)


def add_known(db, issue):
    """As a skip list's entry does: it covers the failures on record, and takes up others."""
    opening = opening_for(
        Record(log.read(db), [issue]).failures_for(issue), {*OF_A_SKIP_LIST, *["kinds"] * bool(issue.symptoms)}
    )
    return known.add(db, [replace(issue, openings=(opening,))], reopening=False)[0]


def dump(path):
    """All that a database holds, as SQL."""
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())
