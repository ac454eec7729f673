"""What can be done to the case or cluster under the cursor. Anything slow is a job."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from optrack.compare.history import result_in
from optrack.model.errors import EXIT_BAD, InputError
from optrack.model.repro import arguments_of, command_line, native_command, rerun_options
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.text import plural
from optrack.model.variant import UNSET, Variant, parse_assignment
from optrack.store.database import open_for_writing
from optrack.tui.dialogs import Form, Later
from optrack.tui.job import Job
from optrack.tui.workspace import Subject
from optrack.workflows.marking import mark_cases

if TYPE_CHECKING:
    from optrack.tui.app import OptrackApp

#: More would not fit on a command line.
MOST_CASES = 2_000
_TOGGLE_FORMS = f"NAME=VALUE, NAME={UNSET} or config.NAME=VALUE, with spaces between them."
_REPORT_FORMATS = {".md": "md", ".html": "html", ".xml": "junit", ".csv": "csv"}


def _words(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    if not words:
        raise InputError("Give at least one toggle.")
    for word in words:
        parse_assignment(word, "A toggle")
    return words


def changed_variant(variant: Variant, text: str) -> Variant:
    env, config = dict(variant.env), dict(variant.config)
    for name, _, value in (word.partition("=") for word in _words(text)):
        if not name.startswith("config."):
            env[name] = None if value == UNSET else value
        elif value == UNSET:
            config.pop(name.removeprefix("config."), None)
        else:
            config[name.removeprefix("config.")] = value
    return Variant(env, config)


def toggles_between(old: Variant, new: Variant) -> str:
    """What to type to get from one to the other."""
    changes = {name.removeprefix("env."): value for name, (_, value) in old.changes_to(new).items() if value != HIDDEN}
    return shlex.join(f"{name}={UNSET if value is None else value}" for name, value in changes.items())


def _named(subject: Subject) -> str:
    return plural(len(subject.cases), "case") if subject.cases[1:] else subject.cases[0]


def _path(text: str) -> str:
    if not text:
        raise InputError("Give a path.")
    return str(Path(text).expanduser().absolute())


class Actions:
    def __init__(self, app: "OptrackApp") -> None:
        self.app = app

    def _ask(self, title: str, note: str, fields: dict[str, str], verb: str, submit: Callable[..., Later]) -> None:
        self.app.push_screen(Form(title, note, fields, verb, submit))

    def _job(self, title: str, arguments: list[str]) -> Later:
        return partial(self.app.start_job, title, arguments)

    def _rerun_arguments(self, subject: Subject, variant: Variant | None = None) -> list[str]:
        if len(subject.cases) > MOST_CASES:
            raise InputError(f"That is {_named(subject)}, and the limit is {MOST_CASES:,}. Narrow them with /.")
        return ["run", *arguments_of(rerun_options(subject.run, subject.cases, variant))]

    def rerun(self, subject: Subject) -> None:
        self.app.start_job(f"Rerun {_named(subject)} as in {subject.run.title}", self._rerun_arguments(subject))

    def rerun_changed(self, subject: Subject) -> None:
        run, base = subject.run, subject.base

        def submit(text: str) -> Later:
            arguments = self._rerun_arguments(subject, changed_variant(run.variant, text))
            return self._job(f"Rerun {_named(subject)} with {text}", arguments)

        note = f"{run.title} had {run.variant.describe()}.\nChange: {_TOGGLE_FORMS}"
        back = toggles_between(run.variant, base.variant) if base else ""
        self._ask(f"Rerun {_named(subject)} with other toggles", note, {"Toggles": back}, "Run", submit)

    def bisect(self, subject: Subject) -> None:
        run, case = subject.run, subject.cases[0]
        start = subject.base.variant if subject.base else Variant()

        def submit(text: str) -> Later:
            toggles = [f"--toggle={word}" for word in _words(text)]
            return self._job(
                f"Bisect toggles on {case}",
                ["bisect", *toggles, *arguments_of(replace(rerun_options(run, [case], start), follow_up=False))],
            )

        note = f"Finds which of these flip it, starting from {start.describe()}.\nEach is {_TOGGLE_FORMS}"
        self._ask(f"Bisect toggles on {case}", note, {"Toggles": toggles_between(start, run.variant)}, "Bisect", submit)

    def bundle(self, subject: Subject) -> None:
        run, case = subject.run, subject.cases[0]
        folder = "bundle-" + re.sub(r"\W+", "-", case).strip("-")[-60:]

        def submit(text: str) -> Later:
            return self._job(f"Bundle {case} into {text}", ["bundle", str(run.id), case, "-o", _path(text)])

        self._ask(
            f"Bundle {case}",
            f"A ticket, the IR and a reproducer from {run.title}.",
            {"Folder": folder},
            "Write",
            submit,
        )

    def report(self, subject: Subject) -> None:
        base, new = subject.base, subject.run
        if base is None:
            raise InputError("A report needs two runs, and there is no base.")

        def submit(text: str) -> Later:
            path = Path(_path(text))
            if path.suffix not in _REPORT_FORMATS:
                raise InputError(f"End the name in one of {', '.join(_REPORT_FORMATS)}.")
            if path.exists():
                raise InputError(f"{text} exists; choose another name.")
            arguments = ["report", str(base.id), str(new.id), "--format", _REPORT_FORMATS[path.suffix], "-o", str(path)]
            return self._job(f"Report into {text}", arguments)

        note = "The name's ending gives the format: .html, .md, .csv, or .xml for JUnit."
        self._ask(
            f"Report {base.title} → {new.title}", note, {"File": f"report-{base.id}-{new.id}.html"}, "Write", submit
        )

    def mark_known(self, subject: Subject) -> None:
        def write(ticket: str, note: str) -> int:
            with open_for_writing(self.app.workspace.path) as db:
                return mark_cases(db, subject.run, subject.base, subject.cases, ticket, note or None)

        def submit(ticket: str, note: str) -> Later:
            if not ticket:
                raise InputError("Give the ticket's URL.")
            return lambda: self.app.page.fetch(f"known {ticket} {subject.cases[0]}", partial(write, ticket, note), done)

        def done(count: int) -> None:
            self.app.tell(f"Marked {plural(count, 'case')} as known.")
            self.app.poll()

        note = "They still run. A check lets them pass while they fail in this way."
        self._ask(f"Mark {_named(subject)} as known", note, {"Ticket": "", "Note": ""}, "Mark", submit)

    def copy(self, subject: Subject) -> None:
        self.app.copy(command_line(["optrack", *self._rerun_arguments(subject)]))

    def copy_native(self, subject: Subject) -> None:
        def command() -> str:
            result = result_in(self.app.workspace.db, subject.run, subject.cases[0])
            return native_command(subject.run, subject.cases[0], result and result.sample)

        self.app.page.fetch("copy", command, self.app.copy)

    def accept(self, run: Run, *flags: str) -> None:
        def then(job: Job) -> None:
            said = " ".join(job.output).removeprefix("optrack: ")
            if job.code == EXIT_BAD:
                self._ask("Accept it anyway?", said, {}, "Accept", lambda: partial(self.accept, run, "--force"))
            else:
                self.app.tell(said, "error" if job.code else "information")

        self.app.start_job(f"Accept {run.title} as the baseline", ["baseline", "accept", str(run.id), *flags], then)
