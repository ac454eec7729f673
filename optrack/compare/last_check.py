"""The run that a case's name alone stands for."""

from optrack.compare.history import case_history
from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.store.database import Db


def last_check(db: Db, case: str) -> Run:
    """The last check that ran the case, or else its last run. Of one command's runs, one in which it failed."""
    history = [(run, result) for run, result in case_history(db, case) if run.purpose != "follow-up"]
    history = [pair for pair in history if pair[0].purpose == "check"] or history
    if not history:
        raise InputError(f"Only follow-ups and bisections have run {case}. Name the run.")
    last = history[-1][0]
    together = [pair for pair in history if last.options.command and pair[0].options.command == last.options.command]
    return next((run for run, result in together if result.bad), last)
