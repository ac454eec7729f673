"""What can be done to the case or cluster under the cursor. Anything slow is a job."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from optrack import Database, Options
from optrack.compare.history import result_in
from optrack.model.errors import EXIT_BAD, InputError
from optrack.model.repro import arguments_in, command_line, native_command, rerun_options
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.text import plural
from optrack.model.variant import UNSET, Variant, parse_assignment
from optrack.present.reports.write import format_for
from optrack.tui import tasks
from optrack.tui.dialogs import AfterClose, Form
from optrack.tui.job import Job, Task
from optrack.tui.page import Page
from optrack.tui.services import Services
from optrack.tui.workspace import SelectedCases

#: More would not fit on a command line.
MOST_CASES = 2_000
_TOGGLE_FORMS = f"NAME=VALUE, NAME={UNSET} or config.NAME=VALUE, with spaces between them."


def _assignments(text: str) -> list[tuple[str, str]]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    if not words:
        raise InputError("Give at least one toggle.")
    return [parse_assignment(word, "A toggle") for word in words]


def changed_variant(variant: Variant, text: str) -> Variant:
    for name, value in _assignments(text):
        variant = variant.with_toggle(name, value)
    return variant


def toggles_between(old: Variant, new: Variant) -> str:
    """What to type to get from one to the other."""
    changes = {name.removeprefix("env."): value for name, (_, value) in old.changes_to(new).items() if value != HIDDEN}
    return shlex.join(f"{name}={UNSET if value is None else value}" for name, value in changes.items())


def _named(selected: SelectedCases) -> str:
    return plural(len(selected.cases), "case") if selected.cases[1:] else selected.cases[0]


def _path(text: str) -> Path:
    if not text:
        raise InputError("Give a path.")
    return Path(text).expanduser().absolute()


def _command(*words: object) -> str:
    return command_line(["optrack", *map(str, words)])


def _rerun_options(selected: SelectedCases, variant: Variant | None = None) -> Options:
    if len(selected.cases) > MOST_CASES:
        raise InputError(f"That is {_named(selected)}, and the limit is {MOST_CASES:,}. Narrow them with /.")
    return rerun_options(selected.run, selected.cases, variant)


class Actions:
    def __init__(self, tui: Services, page: Page) -> None:
        self.tui, self.page = tui, page

    def _ask(self, title: str, note: str, fields: dict[str, str], verb: str, submit: Callable[..., AfterClose]) -> None:
        self.page.app.push_screen(Form(title, note, fields, verb, submit))

    def _job(self, title: str, task: Task, *words: object) -> AfterClose:
        return partial(self.tui.start_job, title, task, _command(*words))

    def _rerun_job(self, title: str, options: Options) -> AfterClose:
        return self._job(title, partial(tasks.rerun, options), "run", *arguments_in(options))

    def rerun(self, selected: SelectedCases) -> None:
        self._rerun_job(f"Rerun {_named(selected)} as in {selected.run.title}", _rerun_options(selected))()

    def rerun_changed(self, selected: SelectedCases) -> None:
        run, base = selected.run, selected.base

        def submit(text: str) -> AfterClose:
            options = _rerun_options(selected, changed_variant(run.variant, text))
            return self._rerun_job(f"Rerun {_named(selected)} with {text}", options)

        note = f"{run.title} had {run.variant.describe()}.\nChange: {_TOGGLE_FORMS}"
        back = toggles_between(run.variant, base.variant) if base else ""
        self._ask(f"Rerun {_named(selected)} with other toggles", note, {"Toggles": back}, "Run", submit)

    def bisect(self, selected: SelectedCases) -> None:
        run, case = selected.run, selected.cases[0]
        start = selected.base.variant if selected.base else Variant()

        def submit(text: str) -> AfterClose:
            toggles = ["=".join(pair) for pair in _assignments(text)]
            options = replace(rerun_options(run, [case], start), follow_up=False)
            words = [*(f"--toggle={word}" for word in toggles), *arguments_in(options)]
            return self._job(f"Bisect toggles on {case}", partial(tasks.bisect, toggles, options), "bisect", *words)

        note = f"Finds which of these flip it, starting from {start.describe()}.\nEach is {_TOGGLE_FORMS}"
        self._ask(f"Bisect toggles on {case}", note, {"Toggles": toggles_between(start, run.variant)}, "Bisect", submit)

    def bundle(self, selected: SelectedCases) -> None:
        run, case = selected.run, selected.cases[0]
        folder = "bundle-" + re.sub(r"\W+", "-", case).strip("-")[-60:]

        def submit(text: str) -> AfterClose:
            task = partial(tasks.bundle, run.id, case, _path(text))
            return self._job(f"Bundle {case} into {text}", task, "bundle", run.id, case, "-o", _path(text))

        self._ask(
            f"Bundle {case}",
            f"A ticket, the IR and a reproducer from {run.title}.",
            {"Folder": folder},
            "Write",
            submit,
        )

    def report(self, selected: SelectedCases) -> None:
        base, new = selected.base, selected.run
        if base is None:
            raise InputError("A report needs two runs, and there is no base.")

        def submit(text: str) -> AfterClose:
            path = _path(text)
            format_for(path)
            if path.exists():
                raise InputError(f"{text} exists; choose another name.")
            task = partial(tasks.report, base.id, new.id, path)
            return self._job(f"Report into {text}", task, "report", base.id, new.id, "-o", path)

        note = "The name's ending gives the format: .html, .md, .csv, or .xml for JUnit."
        self._ask(
            f"Report {base.title} → {new.title}", note, {"File": f"report-{base.id}-{new.id}.html"}, "Write", submit
        )

    def mark_known(self, selected: SelectedCases) -> None:
        def write(ticket: str, note: str) -> int:
            # The screens notice only what another connection writes.
            with Database(self.tui.workspace.db.path) as db:
                return db.mark_known(selected.run, selected.cases, ticket, base=selected.base, note=note or None)

        def submit(ticket: str, note: str) -> AfterClose:
            if not ticket:
                raise InputError("Give the ticket's URL.")
            return lambda: self.page.fetch(f"known {ticket} {selected.cases[0]}", partial(write, ticket, note), done)

        def done(count: int) -> None:
            self.tui.show_message(f"Marked {plural(count, 'case')} as one known issue.")
            self.tui.poll()

        note = "They still run. A check lets them pass while they fail in this way."
        self._ask(f"Mark {_named(selected)} as known", note, {"Ticket": "", "Note": ""}, "Mark", submit)

    def copy(self, selected: SelectedCases) -> None:
        self.tui.copy(_command("run", *arguments_in(_rerun_options(selected))))

    def copy_native(self, selected: SelectedCases) -> None:
        def command() -> str:
            result = result_in(self.tui.workspace.db.store, selected.run, selected.cases[0])
            return native_command(selected.run, selected.cases[0], result and result.sample)

        self.page.fetch("copy", command, self.tui.copy)

    def accept(self, run: Run, force: bool = False) -> None:
        def then(job: Job) -> None:
            said = " ".join(job.output)
            if job.code == EXIT_BAD:
                self._ask("Accept it anyway?", said, {}, "Accept", lambda: partial(self.accept, run, force=True))
            else:
                self.tui.show_message(said, "error" if job.code else "information")

        command = _command("baseline", "accept", run.id, *["--force"] * force)
        self.tui.start_job(f"Accept {run.title} as the baseline", partial(tasks.accept, run.id, force), command, then)
