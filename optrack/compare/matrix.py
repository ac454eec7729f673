"""The runs of one matrix, side by side."""

from collections.abc import Sequence

from optrack.model.cases import sort_key
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.variant import show_value
from optrack.store import results
from optrack.store.database import Db


def variant_names(made: Sequence[Run]) -> list[str]:
    """Each run by what sets it apart from the others."""
    points = [{**run.options.places, **run.variant.toggles(), "on": run.options.stack_name} for run in made]
    points = [{**p, "arch": run.options.architecture} for run, p in zip(made, points, strict=True)]
    axes = [name for name in sorted(set().union(*points)) if len({point.get(name) for point in points}) > 1]
    return [
        " ".join(f"{name.split('.', 1)[-1]}={show_value(point.get(name))}" for name in axes) or run.title
        for run, point in zip(made, points, strict=True)
    ]


def differing_cases(db: Db, made: Sequence[Run]) -> dict[str, list[Result | None]]:
    pairs = (pair for run in made[1:] for pair in results.differing_pairs(db, made[0].id, run.id, with_drift=False))
    cases = {old.case for old, new in pairs if (old.symptom, old.flaky) != (new.symptom, new.flaky)}
    columns = [{result.case: result for result in results.of_cases(db, run.id, cases)} for run in made]
    return {case: [column.get(case) for column in columns] for case in sorted(cases, key=sort_key)}
