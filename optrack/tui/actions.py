"""What can be done to the case or cluster under the cursor. Anything slow is a job."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from optrack import Database, Options
from optrack.compare.tickets import Ticket
from optrack.model.errors import EXIT_BAD, InputError
from optrack.model.options import parse_duration
from optrack.model.repro import arguments_in, native_command, rerun_options
from optrack.model.runs import Run
from optrack.model.text import plural, printable
from optrack.model.variant import Variant
from optrack.present.reports import format_for
from optrack.tui import tasks
from optrack.tui.asking import TOGGLE_FORMS, Asking, assignments, command_of, path_of, toggles_between, words_of
from optrack.tui.bisecting import Bisecting
from optrack.tui.dialogs import AfterClose, Fields, Form
from optrack.tui.job import Job
from optrack.tui.workspace import SelectedCases

#: More would not fit on a command line.
MOST_CASES = 2_000
#: What can be started, and its words on the command line.
_COMMANDS = {"Check": ["check"], "Check and accept": ["check", "--accept"], "Run only": ["run"]}
_TICKET_FIELDS = "Ticket", "Owner", "Note"
_PATIENCE_SECONDS = 2


def changed_variant(variant: Variant, text: str) -> Variant:
    for name, value in assignments(text):
        variant = variant.with_toggle(name, value)
    return variant


def _named(selected: SelectedCases) -> str:
    return plural(len(selected.cases), "case") if selected.cases[1:] else selected.cases[0]


def _name_of(ticket: Ticket, db: Database) -> str:
    """One that is no other ticket's too, as the id 7 would be beside a ticket that was entered as "7"."""
    others = [issue for issue in db.known_issues() if issue.issue != ticket.issue]
    taken = {name for issue in others for name in (str(issue.id), issue.pattern, issue.issue)}
    for name in (ticket.issue, *(name for issue in ticket.patterns for name in (str(issue.id), issue.pattern))):
        if name not in taken:
            return name
    raise InputError(f"{ticket.issue} cannot be told from another ticket by its URL, its ids or its patterns.")


def diagnosis_title(run: Run, case: str) -> str:
    return f"Diagnose {case} in run {run.id}"


def _rerun_options(selected: SelectedCases, variant: Variant | None = None) -> Options:
    if len(selected.cases) > MOST_CASES:
        raise InputError(f"That is {_named(selected)}, and the limit is {MOST_CASES:,}. Narrow them with /.")
    return rerun_options(selected.run, selected.cases, variant)


def arguments_like(run: Run | None) -> str:
    """What to type to run the same cases in the same way. The stack is left for the new run to find."""
    if run is None or run.traits.imported:
        return ""
    options = replace(rerun_options(run, []), follow_up=False, stack={})
    return shlex.join(
        arguments_in(replace(options, cases=(), set_name=name) if (name := run.selection.name) else options)
    )


class Actions(Asking):
    def _rerun_job(self, title: str, options: Options) -> AfterClose:
        return self._job(title, partial(tasks.rerun, options), "run", *arguments_in(options))

    def start(self, then: Callable[[Job], None]) -> None:
        workspace = self.tui.workspace

        def submit(what: str, text: str) -> AfterClose:
            words = [*_COMMANDS[what], *words_of(text)]
            return partial(begin, f"{what} {text}".strip(), words)

        def begin(title: str, words: list[str]) -> None:
            self.tui.start_job(title, partial(tasks.command, words), command_of(*words), then)
            self.tui.action_go("jobs")

        note = (
            "A check compares today's stack with the baseline. Accepting makes the first one.\n"
            "Type what you would after `optrack check`, such as `lerp --device xpu` or `--pytest tests/`."
            " With nothing, it runs the default set."
        )
        has_baseline = any(run.accepted for run in workspace.runs)
        choices = (*sorted(_COMMANDS, key=lambda name: not has_baseline and "--accept" not in _COMMANDS[name]),)
        fields: Fields = {"What (← → choose)": choices, "Cases and options": arguments_like(workspace.new)}
        self._ask("Start a check or a run", note, fields, "Start", submit)

    def rerun(self, selected: SelectedCases) -> None:
        self._rerun_job(f"Rerun {_named(selected)} as in {selected.run.title}", _rerun_options(selected))()

    def rerun_changed(self, selected: SelectedCases) -> None:
        run, base = selected.run, selected.base

        def submit(text: str) -> AfterClose:
            options = _rerun_options(selected, changed_variant(run.variant, text))
            return self._rerun_job(f"Rerun {_named(selected)} with {text}", options)

        note = f"{run.title} had {run.variant.describe()}.\nChange: {TOGGLE_FORMS}"
        back = toggles_between(run.variant, base.variant) if base else ""
        self._ask(f"Rerun {_named(selected)} with other toggles", note, {"Toggles": back}, "Run", submit)

    def bisect(self, selected: SelectedCases) -> None:
        Bisecting(self.tui, self.page).start(selected)

    def diagnose(self, selected: SelectedCases) -> None:
        base, run, case = selected.base, selected.shown_in or selected.run, selected.cases[0]
        if base is None:
            raise InputError("A diagnosis needs two runs, and there is no base.")
        title = diagnosis_title(run, case)
        if any(job.running and job.title == title for job in self.tui.jobs):
            raise InputError("It is being diagnosed. To cancel that, press 6 and x.")

        def submit(budget: str, folder: str) -> AfterClose:
            parse_duration(budget)
            task = partial(tasks.diagnose, base.id, run.id, case, path_of(folder), budget)
            flags = "--base", base.id, "--run", run.id, "--budget", budget, "--tickets", path_of(folder)
            return partial(self.tui.start_job, title, task, command_of("diagnose", case, *flags), self.tui.announce)

        note = "Runs every search that applies to it, on the stack that is installed now, and writes a ticket."
        self._ask(title, note, {"Time budget": "30m", "Folder for tickets": "optrack-tickets"}, "Diagnose", submit)

    def bundle(self, selected: SelectedCases) -> None:
        self._with_measure(selected, self._bundle)

    def _bundle(self, selected: SelectedCases, measure: str | None) -> None:
        run, case = selected.run, selected.cases[0]
        # It is worse than the base on the screen, and may not be than its own.
        good = selected.base.id if measure and selected.base else None
        folder = "bundle-" + re.sub(r"\W+", "-", case).strip("-")[-60:]

        def submit(text: str) -> AfterClose:
            task = partial(tasks.bundle, run.id, case, path_of(text), good)
            words = run.id, case, "-o", path_of(text), *(("--good", good) if good else ())
            return self._job(f"Bundle {case} into {text}", task, "bundle", *words)

        self._ask(
            f"Bundle {case}",
            f"A ticket, the IR and a reproducer from {run.title}.",
            {"Folder": folder},
            "Write",
            submit,
        )

    def report(self, selected: SelectedCases) -> None:
        base, new = selected.base, selected.shown_in or selected.run
        if base is None:
            raise InputError("A report needs two runs, and there is no base.")

        def submit(text: str) -> AfterClose:
            path = path_of(text)
            format_for(path)
            if os.path.lexists(path):
                raise InputError(f"{text} exists; choose another name.")
            task = partial(tasks.report, base.id, new.id, path)
            return self._job(f"Report into {text}", task, "report", base.id, new.id, "-o", path)

        note = "The name's ending gives the format: .html, .md, .csv, or .xml for JUnit."
        self._ask(
            f"Report {base.title} → {new.title}", note, {"File": f"report-{base.id}-{new.id}.html"}, "Write", submit
        )

    def _ask_and_write(
        self, title: str, note: str, fields: dict[str, str], verb: str, change: Callable[..., str], error: str = ""
    ) -> None:
        """`change` takes the database and the fields, and says what it did. If refused, the form returns as it was."""

        def write(typed: tuple[str, ...]) -> str | InputError:
            try:
                # The screens notice only what another connection writes.
                with Database(self.tui.workspace.db.path) as db:
                    return change(db, *typed)
            except InputError as refusal:
                return refusal

        # A group of its own, since a later request would take its place.
        group = f"write {id(write)}"

        def start(typed: tuple[str, ...]) -> None:
            self.page.fetch(group, partial(write, typed), partial(done, typed))
            self.page.app.set_timer(_PATIENCE_SECONDS, remind)

        def remind() -> None:
            if group in self.page.pending:
                self.tui.show_message("Still saving. Another process may be writing to the database.")

        def done(typed: tuple[str, ...], said: str | InputError) -> None:
            if isinstance(said, InputError):
                return self._ask_and_write(title, note, dict(zip(fields, typed, strict=True)), verb, change, str(said))
            self.tui.show_message(said)
            self.tui.poll()

        def submit(*typed: str) -> AfterClose:
            if typed and not typed[0]:
                raise InputError("Give the ticket's URL.")
            return partial(start, typed)

        self.page.app.push_screen(Form(title, note, fields, verb, submit, error))

    def mark_known(self, selected: SelectedCases) -> None:
        def mark(db: Database, ticket: str, owner: str, note: str) -> str:
            run, cases, base = selected.run, selected.cases, selected.base
            count = db.mark_known(run, cases, ticket, base=base, owner=owner or None, note=note or None)
            return f"Marked {plural(count, 'case')} as one known issue. Press 8 for the tickets."

        note = "They still run. A check lets them pass while they fail in this way."
        self._ask_and_write(f"Mark {_named(selected)} as known", note, dict.fromkeys(_TICKET_FIELDS, ""), "Mark", mark)

    def edit_ticket(self, ticket: Ticket) -> None:
        stored = {"issue": ticket.issue, "owner": ticket.owner, "note": ticket.note}
        shown = {name: " ".join(printable(text or "").split()) for name, text in stored.items()}

        def edit(db: Database, *typed: str) -> str:
            # A field that was left alone may stand for several texts, or for one of several lines.
            changes = {name: text for name, text in zip(shown, typed, strict=True) if text != shown[name]}
            if not changes:
                return "Nothing was changed."
            return f"Changed {db.edit_ticket(_name_of(ticket, db), **changes).issue}."

        note = "This reopens nothing. If another ticket has the new URL, the two become one."
        if "\n" in (ticket.note or "") or len({pattern.note for pattern in ticket.patterns} - {None}) > 1:
            note += " If you change the note, that one line replaces the note of every pattern."
        fields = dict(zip(_TICKET_FIELDS, shown.values(), strict=True))
        self._ask_and_write(f"Edit ticket {ticket.id}", note, fields, "Save", edit)

    def remove_ticket(self, ticket: Ticket) -> None:
        def remove(db: Database) -> str:
            db.remove_known_issues(_name_of(ticket, db), whole_ticket=True)
            return f"Removed {ticket.issue}."

        patterns = plural(len(ticket.patterns), "pattern")
        note = f"{ticket.issue} has {patterns}. Without it, a check no longer lets those failures pass as known."
        self._ask_and_write(f"Remove ticket {ticket.id}?", note, {}, "Remove", remove)

    def copy(self, selected: SelectedCases) -> None:
        self.tui.copy(command_of("run", *arguments_in(_rerun_options(selected))))

    def copy_native(self, selected: SelectedCases) -> None:
        def command() -> str:
            result = self.tui.workspace.db.views.result_in(selected.run, selected.cases[0])
            return native_command(selected.run, selected.cases[0], result and result.sample)

        self.page.fetch("copy", command, self.tui.copy)

    def accept(self, run: Run, force: bool = False) -> None:
        def then(job: Job) -> None:
            said = " ".join(job.output)
            if job.code == EXIT_BAD:
                self._ask("Accept it anyway?", said, {}, "Accept", lambda: partial(self.accept, run, force=True))
            else:
                self.tui.show_message(said, "error" if job.code else "information")

        command = command_of("baseline", "accept", run.id, *["--force"] * force)
        self.tui.start_job(f"Accept {run.title} as the baseline", partial(tasks.accept, run.id, force), command, then)
