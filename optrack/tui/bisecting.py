"""The forms that start a bisection of toggles, passes, stacks or commits."""

from dataclasses import replace
from functools import partial

from optrack import Options
from optrack.model.errors import InputError
from optrack.model.repro import arguments_in, rerun_options
from optrack.model.runs import run_changes
from optrack.model.variant import Variant
from optrack.tui import tasks
from optrack.tui.asking import TOGGLE_FORMS, Asking, assignments, path_of, toggles_between
from optrack.tui.dialogs import AfterClose, Fields
from optrack.tui.job import Task
from optrack.tui.workspace import SelectedCases

_TOGGLES, _PASSES, _STACKS, _COMMITS = "Toggles", "Triton's LLVM passes", "Stacks", "Commits"


class Bisecting(Asking):
    def start(self, selected: SelectedCases) -> None:
        self._with_measure(selected, self._bisect)

    def _bisect(self, selected: SelectedCases, measure: str | None) -> None:
        run, case, by = selected.run, selected.cases[0], ["--measure", measure] if measure else []
        start = selected.base.variant if selected.base else Variant()

        def submit(axis: str, text: str) -> AfterClose:
            rerun = rerun_options(run, [case], start if axis == _TOGGLES else None)
            options = replace(rerun, follow_up=False, time=False)
            if axis in (_STACKS, _COMMITS):
                # The run's own versions would hide those of each step.
                ask = self._bisect_stacks if axis == _STACKS else self._bisect_commits
                return partial(ask, selected, replace(options, stack={}), measure)
            if axis == _PASSES:
                task = partial(tasks.bisect_passes, options, measure)
                return self._job(
                    f"Bisect LLVM passes on {case}", task, "bisect", "--passes", *by, *arguments_in(options)
                )
            toggles = ["=".join(pair) for pair in assignments(text)]
            words = [*(f"--toggle={word}" for word in toggles), *by, *arguments_in(options)]
            task = partial(tasks.bisect_toggles, toggles, options, measure)
            return self._job(f"Bisect toggles on {case}", task, "bisect", *words)

        does, exposes = (
            (f"change its {measure}", f"changes its {measure}") if measure else ("flip it", "exposes its failure")
        )
        note = (
            f"Toggles: finds which of those below {does}, starting from {start.describe()}. Each is {TOGGLE_FORMS}\n"
            f"Passes: finds the first that {exposes} in {run.title}.\n"
            "Stacks, commits: the next form asks for the range."
        )
        suspects = toggles_between(start, run.variant)
        axes = (_TOGGLES, _PASSES) if suspects else (_PASSES, _TOGGLES)
        fields: Fields = {"Search (← → choose)": (*axes, _STACKS, _COMMITS), "Toggles": suspects}
        self._ask(f"Bisect {case}", note, fields, "Bisect", submit)

    def _bisect_job(self, title: str, task: Task, axis: list[object], options: Options, by: str | None) -> AfterClose:
        return self._job(title, task, "bisect", *axis, *(["--measure", by] if by else []), *arguments_in(options))

    def _bisect_stacks(self, selected: SelectedCases, options: Options, measure: str | None) -> None:
        settings, case = self.tui.workspace.db.settings, selected.cases[0]
        # These came from the run's stack, and each step has its own.
        options = replace(options, on=(), python=None, tool=None) if options.on else options

        def submit(text: str) -> AfterClose:
            names = text.replace(",", " ").split()
            if len(set(names)) < 2:
                raise InputError("Give two or more stacks.")
            for name in names:
                settings.named_stack(name)
            task = partial(tasks.bisect_stacks, names, options, measure)
            return self._bisect_job(f"Bisect stacks on {case}", task, ["--stacks", ",".join(names)], options, measure)

        note = "They are the stacks that optrack.toml names, and those that `optrack tools install` made."
        fields = {"Stacks, oldest first": ", ".join(settings.stacks)}
        self._ask(f"Bisect stacks on {case}", note, fields, "Bisect", submit)

    def _bisect_commits(self, selected: SelectedCases, options: Options, measure: str | None) -> None:
        case, changes = selected.cases[0], run_changes(selected.base or selected.run, selected.run)
        field = next((name for name in ("triton_commit", "torch_commit") if name in changes), "")

        def submit(folder: str, good: str, bad: str, build: str) -> AfterClose:
            if not (path := path_of(folder)).is_dir():
                raise InputError(f"{folder} is not a folder.")
            if not (good and bad):
                raise InputError("Give the good and the bad commit.")
            task = partial(tasks.bisect_commits, path, good, bad, build, options, measure)
            axis = ["--git", path, "--good", good, "--bad", bad, *(["--build", build] if build else [])]
            return self._bisect_job(f"Bisect commits on {case}", task, axis, options, measure)

        good, bad = (commit or "" for commit in changes.get(field, (None, None)))
        note = f"The commits below are {field.removesuffix('_commit')}'s in the two runs. " * bool(field)
        note += "Each step checks one out in the folder, and builds it there."
        fields = {"Git checkout": "", "Good commit": good, "Bad commit": bad, "Build command, if any": ""}
        self._ask(f"Bisect commits on {case}", note, fields, "Bisect", submit)
