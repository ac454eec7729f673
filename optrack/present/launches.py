"""What is said about a run's recording, and about a quick check."""

from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.store import launches
from optrack.store.database import Db

_IMPORTED_CODE = "Nor can it see a change to a module or to data outside the suite, such as a package under test."
_FRONT_END = "A replay from TTIR does not go through Triton's front end or its launcher."


def _launches(count: int) -> str:
    return plural(count, "launch", "launches")


def recording_note(db: Db, run: Run) -> str | None:
    if not run.options.record:
        return None
    recorded, cases, left_out = launches.totals(db, run.id)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    note = f"{run.title} holds {_launches(recorded)}, from {cases:,} of its {plural(run.finished_cases, 'case')}."
    return f"{note} Not recorded: {reasons}." if reasons else note


def drift_note(db: Db, run: Run) -> str | None:
    drifted = launches.drifted(db, run.id) if run.engine == "replay" else 0
    return f"{_launches(drifted)} gave other bits than the recording, within the tolerance." if drifted else None


def quick_notes(run: Run, has_limits: bool) -> list[str]:
    if not (quick := run.options.quick):
        return []
    partly = f" ({quick.partly:,} of them replayed only in part)" if quick.partly else ""
    unseen = f", or the {plural(quick.unseen, 'case')} with no Triton launch to replay" if quick.unseen else ""
    failed = f"{_launches(quick.failed)} failed in the replay, which `optrack runs` lists as a follow-up."
    troubled = f"{plural(quick.troubled, 'case')} did not run again after being bad or flaky in the baseline."
    return [
        f"The quick check replayed {_launches(quick.launches)}. The bits stayed in {plural(quick.same, 'case')}"
        f"{partly}, and {run.planned:,} ran in full.",
        f"A replay cannot see the kernels of eager and of libraries{unseen}.",
        *([_IMPORTED_CODE] if run.engine in ("pytest", "script") else []),
        *([_FRONT_END] if run.options.stage == "ttir" else []),
        *([failed] if quick.failed else []),
        *([troubled] if quick.troubled else []),
        *(["The limits on kernels were applied only to the cases that ran in full."] if has_limits else []),
    ]
