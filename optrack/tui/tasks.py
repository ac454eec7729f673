"""What a job does in its own process: one call of the API. It prints for the Jobs screen, and returns an exit code."""

import os
import pickle
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import optrack
from optrack import Database, Options
from optrack.model.errors import EXIT_FAULT, EXIT_NO_VERDICT, EXIT_OK, OptrackError
from optrack.model.text import plural
from optrack.present.faults import logged
from optrack.present.progress import Attempts, Notes
from optrack.tui.job import WROTE_TICKET


def command(words: Sequence[str], db: Database) -> int:
    """Becomes the command itself, so that it has every option of the command line and says the same."""
    path = str(db.path)
    db.close()
    own = words.index("--") if "--" in words else len(words)
    arguments = [sys.executable, "-u", "-m", "optrack", *words[:own], "--db", path, *words[own:]]
    os.execve(sys.executable, arguments, {**os.environ, "PYTHONIOENCODING": "utf-8"})


def rerun(options: Options, db: Database) -> int:
    summary = db.run(options, progress=Attempts())
    for run in summary.runs:
        print(f"{run.title}: {run.describe_counts()} ({run.variant.describe()})")
        view = db.views.run(run)
        for case, stage in view.unsteady.items():
            print(f"{case} compiled differently from the same input, first at {stage}.")
        for line in filter(None, [run.options.coverage, *view.gaps]):
            print(line)
    return summary.exit_code


def _bisect(axis: "optrack.Axis", options: Options, measure: str | None, db: Database) -> int:
    def on_step(step: "optrack.Step") -> None:
        print(step.describe(measure))

    found = db.bisect(axis, options, measure=measure, progress=Notes(quiet=True), on_step=on_step)
    print(found.sentence + " Press 9 for the IR diff across it." * bool(found.diff))
    return EXIT_NO_VERDICT if found.culprit is None else EXIT_OK


def bisect_toggles(toggles: Sequence[str], options: Options, measure: str | None, db: Database) -> int:
    # Naming an axis imports the runner, which the screen's own process should not wait for.
    return _bisect(optrack.Toggles(toggles), options, measure, db)


def bisect_stacks(names: Sequence[str], options: Options, measure: str | None, db: Database) -> int:
    return _bisect(optrack.Stacks(names), options, measure, db)


def bisect_commits(
    folder: Path, good: str, bad: str, build: str, options: Options, measure: str | None, db: Database
) -> int:
    return _bisect(optrack.Commits(folder, good, bad, build or None), options, measure, db)


def bisect_passes(options: Options, measure: str | None, db: Database) -> int:
    return _bisect(optrack.Passes(), options, measure, db)


def diagnose(base_id: int, new_id: int, case: str, tickets: Path, budget: str, db: Database) -> int:
    review = db.compare(base_id, new_id)
    (made,) = db.diagnose([review], [case], tickets=tickets, budget=budget, progress=Notes())
    for line in made.unanswered:
        print(line)
    if made.ticket:
        print(f"{WROTE_TICKET}{made.ticket}")
    return EXIT_OK


def bundle(run_id: int, case: str, folder: Path, good_id: int | None, db: Database) -> int:
    made = db.bundle(run_id, case, folder, good=good_id, progress=Notes())
    print(
        f"Wrote {plural(len(made.files), 'file')} to {folder}.\n{made.sentence}\n{WROTE_TICKET}{folder / 'ticket.md'}"
    )
    return EXIT_OK


def report(base_id: int, new_id: int, file: Path, db: Database) -> int:
    review = db.compare(base_id, new_id)
    db.report(review, file)
    print(f"Wrote {file}. {review.verdict}")
    return EXIT_OK


def accept(run_id: int, force: bool, db: Database) -> int:
    run = db.accept(run_id, force=force)
    print(f"Accepted {run.title} as the baseline: {run.describe_counts()}.")
    return EXIT_OK


def main() -> int:
    """Reads a pickled task from standard input, does it, and exits as a command would."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # The command comes first and alone, so that even a task that cannot be loaded leaves a log.
    with logged(shlex.split(pickle.load(sys.stdin.buffer))[1:]) as log:
        try:
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
            path, task = pickle.load(sys.stdin.buffer)
            with Database(path) as db:
                return int(task(db))
        except KeyboardInterrupt:
            message, code = "Interrupted.", EXIT_NO_VERDICT
        except OptrackError as error:
            message, code = log.fault() if error.exit_code == EXIT_FAULT else (str(error), error.exit_code)
        except OSError as error:
            message, code = log.explain(error)
        except Exception:
            # Left to Python, a fault would exit with 1, which means that a case failed.
            message, code = log.fault()
        print(log.safe(message))
        return code


if __name__ == "__main__":
    sys.exit(main())
