"""What is said about a run's recording, and about a quick check."""

from optrack.model.launches import UNSEEN, Quick
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.store import launches
from optrack.store.database import Db

_NO_LIMITS = "The limits on kernels were applied only to the cases that ran in full."
_FRONT_END = "A replay from TTIR does not go through Triton's front end or its launcher."


def _launches(count: int) -> str:
    return plural(count, "launch", "launches")


def recording_note(db: Db, run: Run) -> str | None:
    if not run.options.record:
        return None
    recorded, cases, left_out = launches.totals(db, run.id)
    unseen = left_out.pop(UNSEEN, 0)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    note = f"{run.title} holds {_launches(recorded)}, from {cases:,} of its {plural(run.finished_cases, 'case')}."
    note += f" Not recorded: {reasons}." if reasons else ""
    return note + (f" {plural(unseen, 'case')} may have launched kernels out of optrack's sight." if unseen else "")


def drift_note(db: Db, run: Run) -> str | None:
    drifted = launches.drifted(db, run.id) if run.traits.subject == "launch" else 0
    return f"{_launches(drifted)} gave other bits than the recording, within the tolerance." if drifted else None


def quick_notes(run: Run, has_limits: bool) -> list[str]:
    # One that stopped in its replay has nothing to tell yet.
    if not (quick := run.options.quick) or quick == Quick():
        return []
    partly = f" ({quick.partly:,} of them replayed only in part)" if quick.partly else ""
    unseen = f", or the {plural(quick.unseen, 'case')} with no Triton launch to replay" if quick.unseen else ""
    failed = f"{_launches(quick.failed)} failed in the replay, which `optrack runs` lists as a follow-up."
    troubled = f"{plural(quick.troubled, 'case')} did not run again after being bad or flaky in the baseline."
    return [
        f"The quick check replayed {_launches(quick.launches)}, which vouched for {plural(quick.same, 'case')}{partly}."
        " Any other case with a Triton kernel ran in full.",
        f"A replay cannot see the kernels of eager and of libraries{unseen}.",
        *([_FRONT_END] if run.options.stage == "ttir" else []),
        *([failed] if quick.failed else []),
        *([troubled] if quick.troubled else []),
        *([_NO_LIMITS] if has_limits and not quick.held_to_limits else []),
    ]
