"""What the actions share: a form to ask with, reading what was typed into it, and the job that it starts."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from optrack.model.errors import InputError
from optrack.model.repro import command_line
from optrack.model.secrets import HIDDEN
from optrack.model.variant import UNSET, Variant, parse_assignment
from optrack.tui.dialogs import AfterClose, Fields, Form
from optrack.tui.job import Task
from optrack.tui.page import Page, Services
from optrack.tui.workspace import SelectedCases

TOGGLE_FORMS = f"NAME=VALUE, NAME={UNSET} or config.NAME=VALUE, with spaces between them."


def words_of(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{error}.") from error


def assignments(text: str) -> list[tuple[str, str]]:
    if not (words := words_of(text)):
        raise InputError("Give at least one toggle.")
    return [parse_assignment(word, "A toggle") for word in words]


def toggles_between(old: Variant, new: Variant) -> str:
    """What to type to get from one to the other."""
    changes = {name.removeprefix("env."): value for name, (_, value) in old.changes_to(new).items() if value != HIDDEN}
    return shlex.join(f"{name}={UNSET if value is None else value}" for name, value in changes.items())


def path_of(text: str) -> Path:
    if not text:
        raise InputError("Give a path.")
    # As in a shell, a ~ before a word that names no user stays as it is.
    return Path(os.path.expanduser(text)).absolute()


def command_of(*words: object) -> str:
    return command_line(["optrack", *map(str, words)])


class Asking:
    def __init__(self, tui: Services, page: Page) -> None:
        self.tui, self.page = tui, page

    def _ask(self, title: str, note: str, fields: Fields, verb: str, submit: Callable[..., AfterClose]) -> None:
        self.page.app.push_screen(Form(title, note, fields, verb, submit))

    def _job(self, title: str, task: Task, *words: object) -> AfterClose:
        return partial(self.tui.start_job, title, task, command_of(*words))

    def _with_measure(self, selected: SelectedCases, act: Callable[[SelectedCases, str | None], None]) -> None:
        """A case that passes is chased by the number that has got worse, or by its bits."""
        ask = partial(self.tui.workspace.db.views.measure_of, selected.cases[0], selected.base, selected.run)
        self.page.fetch("measure", ask, partial(act, selected))
