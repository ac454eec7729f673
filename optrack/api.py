"""The Python API. The command line and the TUI get their work done through it.

Each workflow is imported when it is called, so that a quick query does not wait for the runner or the importers.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from optrack.compare import history, speed, statistics, tickets
from optrack.compare.comparison import compare, default_base, kernels_within_limits
from optrack.config import settings
from optrack.model.errors import InputError
from optrack.model.findings import SavedFinding
from optrack.model.known import KnownIssue
from optrack.model.options import Options, as_words, check_number, parse_duration
from optrack.model.progress import Progress
from optrack.model.reduction import DEFAULT_BUDGET, Reduction
from optrack.model.results import Result
from optrack.model.run_options import RunOptions
from optrack.model.runs import Run
from optrack.present.records import unfinished_records
from optrack.present.review import Review
from optrack.store import findings, known, results, runs
from optrack.store.database import Db, check_writable, open_for_reading, open_for_writing

if TYPE_CHECKING:
    from optrack.compare.explain import Explanation
    from optrack.compare.tickets import Ticket
    from optrack.diagnose.bisection.search import Axis, Bisection
    from optrack.diagnose.bisection.step import Step
    from optrack.diagnose.bundle import Bundle
    from optrack.model.findings import Diagnosis
    from optrack.model.selection import Covers
    from optrack.present.views import Views
    from optrack.runner.discovery import Discovery
    from optrack.runner.doctor import Health
    from optrack.runner.request import Request
    from optrack.workflows.accept import Revoked
    from optrack.workflows.check import Check, CheckSummary
    from optrack.workflows.importing import Imported
    from optrack.workflows.known_issues import ImportedIssues
    from optrack.workflows.merging import Merged
    from optrack.workflows.pruning import Pruned, PrunePlan, PrunePolicy
    from optrack.workflows.run import RunSummary
    from optrack.workflows.skip_list import SkipList
    from optrack.workflows.verifying import Verification

#: A run, its id, its label, `baseline`, `latest` or `latest~N`.
RunName = Run | int | str
FilePath = str | PathLike[str]
_DEFAULTS, _SILENT = Options(), Progress()


def _names(paths: Sequence[FilePath]) -> list[str]:
    # A lone string is a sequence too, of letters.
    return [fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


class Database:
    """An optrack database. Nothing is created until something is written."""

    def __init__(self, path: FilePath | None = None) -> None:
        """Without a path: $OPTRACK_DB, then `db` in optrack.toml, then the user's data folder."""
        self.path = settings.database_path(None if path is None else fspath(path))
        self._connections = ExitStack()
        #: The last is the one in use. A review may still read an earlier one.
        self._opened: list[Db] = []
        self._writable = False

    def close(self, *, keep_reviews: bool = True) -> None:
        """A `Review` that is still in use first reads all that it needs, unless `keep_reviews` is off."""
        opened, self._opened, self._writable = self._opened, [], False
        with self._connections:
            for records in unfinished_records(self.path):
                if records.reads(opened):
                    records.finish() if keep_reviews else records.abandon()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def store(self) -> Db:
        """The connection. It is no part of the API."""
        if not self._opened or self._opened[-1].is_outdated_copy():
            self._use(open_for_reading(self.path))
        return self._opened[-1]

    @property
    def views(self) -> Views:
        """What optrack's own command line and TUI show. It may change in any release."""
        from optrack.present.views import Views

        return Views(self.store)

    def _use(self, connection: Db) -> None:
        self._opened.append(self._connections.enter_context(connection))

    def _writing(self) -> Db:
        if not self._writable:
            self._use(open_for_writing(self.path))
            self._writable = True
        return self.store

    @cached_property
    def settings(self) -> settings.Settings:
        return replace(settings.load(), db=str(self.path.absolute()))

    def _requests(self, options: Options, quick: bool = False) -> list[Request]:
        from optrack.workflows.sets import requests_of_sets

        return requests_of_sets(options, self.settings, quick)

    # Running

    def run(self, options: Options = _DEFAULTS, *, progress: Progress = _SILENT) -> RunSummary:
        """Runs the cases and stores their results, in one run for each stack and variant."""
        from optrack.workflows.run import run_each

        return run_each(self.path, self._requests(options), progress)

    def check(
        self,
        options: Options = _DEFAULTS,
        *,
        baseline: RunName | None = None,
        accept: bool = False,
        force: bool = False,
        confirm: int | None = None,
        trial: bool = False,
        quick: bool = False,
        diagnose: bool = False,
        diagnose_budget: str | None = None,
        tickets: FilePath | None = None,
        reports: Sequence[FilePath] = (),
        progress: Progress = _SILENT,
        on_check: Callable[[Check], None] = lambda check: None,
    ) -> CheckSummary:
        """Runs the cases, compares them with the baseline, and confirms every flip."""
        from optrack.present.reports import format_for
        from optrack.workflows.check import check_each

        if force and not accept:
            raise InputError("--force goes with --accept.")
        if trial and accept:
            raise InputError("A trial changes no baseline, so --trial cannot go with --accept.")
        if diagnose:
            from optrack.diagnose.diagnosis import diagnose_check, limits, with_secrets_of

            folder, seconds = limits(tickets, diagnose_budget)
        elif tickets is not None or diagnose_budget is not None:
            raise InputError("--tickets and --diagnose-budget go with --diagnose.")
        check_number("confirm", confirm)
        requests, files = self._requests(options, quick), [Path(name).absolute() for name in _names(reports)]
        for file in files:
            format_for(file)
            if not file.parent.is_dir():
                raise InputError(f"Cannot write the report {file}: its folder does not exist.")
        # The word stands for each run's own baseline, unless it is a label.
        own = baseline == runs.BASELINE and not any(run.label == baseline for run in self.runs())
        uid = None if baseline is None or own else self.get_run(baseline).uid
        confirm = confirm or self.settings.confirm
        asked = RunOptions(
            confirm=confirm,
            accept=accept,
            force=force,
            baseline=uid,
            baseline_given=bool(uid),
            reports=tuple(map(str, files)),
        )

        def concluded(run: Run) -> Check:
            on_check(check := self._conclude(run))
            return check

        summary = check_each(self.path, requests, asked, progress, concluded, quick, trial)
        summary.write_reports(asked.reports, progress)
        reviews = [check.review for check in summary.checks if check.review and check.run.complete]
        if diagnose and reviews and not any(check.run.stopped == "interrupted" for check in summary.checks):
            given = with_secrets_of(requests, self.settings)
            made = diagnose_check(self._writing, reviews, given, folder, seconds, progress)
            summary = replace(summary, diagnoses=tuple(made))
            # Once more, with the findings. The first were for a job that is killed before it gets here.
            try:
                summary.write_reports(asked.reports, progress)
            except InputError as error:
                progress.warn(str(error))
        return summary

    def _conclude(self, run: Run) -> Check:
        from optrack.workflows.check import conclude

        return conclude(self._writing() if run.options.accept else self.store, run, self.settings.kernels)

    def resume(
        self, run: RunName, changes: Options = _DEFAULTS, *, progress: Progress = _SILENT
    ) -> RunSummary | CheckSummary:
        """Finishes a run that was cut short. A check ends in its verdict, which comes first, and writes its reports."""
        from optrack.workflows.check import finish, whole_command
        from optrack.workflows.run import RunSummary, resume, run_plan

        run = self.get_run(run)
        if not run.is_check:
            return RunSummary((resume(self.path, run, changes, self.settings, progress, run_plan),))
        check = self._conclude(resume(self.path, run, changes, self.settings, progress, finish))
        summary = whole_command(self.store, check, self.settings.kernels)
        for reason in summary.missing:
            progress.warn(f"{reason}; run the check again.")
        summary.write_reports(() if run.complete else run.options.reports, progress)
        return summary

    def list_cases(self, options: Options = _DEFAULTS) -> Discovery:
        """The cases that `run` would run with these options. None is run."""
        from optrack.runner.planning import list_cases

        request = self._requests(options)[0]
        return list_cases(request.aimed_at(replace(request.target, only_arch=None)))

    def doctor(self, options: Options = _DEFAULTS) -> Health:
        """The stack that a run would test, and what would stop it."""
        from optrack.runner.doctor import check_health

        request = self._requests(options)[0]
        return check_health(request.target, request.jobs, self.path)

    # Reading

    def runs(self, *, bisect_steps: bool = False) -> list[Run]:
        """Oldest first."""
        return runs.listed(self.store, bisect_steps)

    def get_run(self, run: RunName = "latest", *, beside: Run | None = None) -> Run:
        """The run with this id or label, or `latest`, `latest~N` or `baseline`, which is that of `beside` if given."""
        return runs.resolve(self.store, str(run.id if isinstance(run, Run) else run), beside)

    def _pair(self, base: RunName | None, new: RunName) -> tuple[Run, Run]:
        new = self.get_run(new)
        return default_base(self.store, new) if base is None else self.get_run(base, beside=new), new

    def results(self, run: RunName = "latest", case: str | None = None) -> list[Result]:
        """All of a run's, or those that a case's name or a pasted test name stands for."""
        run = self.get_run(run)
        if case is None:
            return results.of_run(self.store, run.id)
        if found := results.of_cases(self.store, run.id, history.stored_cases(self.store, case)):
            return found
        raise InputError(f"{case} has no result in {run.title}; `optrack history` lists the runs that have it.")

    def details(self, run: RunName, result: Result) -> history.ResultDetails:
        """All that was recorded of a result: its message, log, inputs, attempts and kernels."""
        return history.details_of(self.store, self.get_run(run), result)

    def history(self, case: str, *, bisect_steps: bool = False) -> list[tuple[Run, Result]]:
        """Oldest first."""
        return history.case_history(self.store, history.stored_case(self.store, case), bisect_steps)

    def compare(self, base: RunName | None = None, new: RunName = "latest", *, drift: bool = False) -> Review:
        """Without a base: the new run's baseline, else the last earlier run that shares a case with it."""
        return Review(self.store, compare(self.store, *self._pair(base, new), drift, limits=self.settings.kernels))

    def kernels(self, run: RunName = "latest") -> statistics.KernelListing:
        """The run's distinct kernels, each with its statistics and the cases that it serves."""
        return statistics.list_kernels(self.store, self.get_run(run))

    def compare_kernels(self, base: RunName, new: RunName = "latest") -> statistics.KernelComparison:
        """Which kernels were hurt, helped, lost and gained, worst first."""
        found = kernels_within_limits(self.store, *self._pair(base, new), self.settings.kernels)
        if reason := found.why_nothing_compared():
            raise statistics.no_verdict(reason, bool(found.lacking))
        return found

    def measure_kernels(self, base: RunName, new: RunName = "latest", *, progress: Progress = _SILENT) -> None:
        """Times again the launches that seem slower or faster, and stores that, for `compare_kernels` to judge by."""
        base, new = self._pair(base, new)
        if changes := speed.time_changes(self.store, base, new):
            from optrack.runner.request import request_of
            from optrack.workflows.remeasuring import remeasure

            remeasure(base, new, changes, self._writing, lambda: request_of(new, self.settings).target, progress)

    def report(self, review: Review, file: FilePath | None = None, *, format: str | None = None) -> str:
        """The text, which is also written to `file` if one is given. Its suffix is the default format."""
        from optrack.present.reports import format_for
        from optrack.present.reports.write import render, write_report

        if file is None:
            return render([review], format or "md")
        return write_report([review], format or format_for(Path(file)), Path(file))

    # Finding the cause

    def last_check(self, case: str) -> Run:
        """The last check that ran the case, or else its last run."""
        return history.last_check(self.store, history.stored_case(self.store, case))

    def findings(self, case: str) -> list[SavedFinding]:
        """What searches have found out about the case's failures, on any stack. Oldest first."""
        found = findings.listed(self.store, history.stored_cases(self.store, case))
        return list({repr(replace(saved, created="")): saved for saved in found}.values())

    def explain(
        self,
        base: RunName | None,
        new: RunName,
        case: str,
        *,
        stage: str | None = None,
        cross: bool = False,
        second_opinion: bool = False,
    ) -> Explanation:
        """Where the two runs of a case first differ. `cross` and `second_opinion` replay its launches first."""
        from optrack.compare.explain import explain
        from optrack.diagnose.inside_igc import with_dumps

        base, new = self._pair(base, new)
        case = history.stored_case(self.store, case, new)
        if not (cross or second_opinion):
            found = explain(self.store, base, new, case, stage)
            return found if stage else with_dumps(self.store, found, self.settings)
        from optrack.compare.failure_facts import gather
        from optrack.diagnose.diagnosis import Examination
        from optrack.diagnose.subjects import subject_of

        examination = Examination(
            subject_of(self._writing(), gather(self.store, new, case, base), self.settings), _SILENT
        )
        if cross:
            examination.cross()
        if second_opinion:
            examination.ask_cpu()
        return replace(explain(self.store, base, new, case, stage), unanswered=examination.unanswered)

    def diagnose(
        self,
        reviews: Sequence[Review],
        cases: Sequence[str] = (),
        *,
        tickets: FilePath | None = None,
        budget: str | None = None,
        measure: str | None = None,
        progress: Progress = _SILENT,
    ) -> list[Diagnosis]:
        """Takes these cases, or the first of each cluster of new failures, through every search, to a ticket."""
        from optrack.diagnose.diagnosis import diagnose, limits

        folder, seconds = limits(tickets, budget)
        within = reviews[0].new if len(reviews) == 1 else None
        names = [history.stored_case(self.store, case, within) for case in as_words(cases)]
        return list(
            diagnose(self._writing(), reviews, names, self.settings, folder, seconds, progress, measure=measure)
        )

    def bisect(
        self,
        axis: Axis,
        options: Options,
        *,
        measure: str | None = None,
        progress: Progress = _SILENT,
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> Bisection:
        """Searches along the axis for what flips the case in `options`, or moves its `measure`. It resumes itself."""
        from optrack.diagnose.bisection.probe import RunProbe
        from optrack.diagnose.bisection.search import Search

        request, *others = self._requests(options)
        if others or len(options.cases) != 1:
            raise InputError(
                "A bisection takes one case, and one variant on one stack; choose with --variant and --on."
                + " A kernel of several architectures also needs one --arch." * (options.recompile is not None)
            )
        check_writable(self.path)
        probe = RunProbe(self.path, progress)
        return Search(self.path, request, options, probe, axis, progress, on_step, measure).conclude()

    def bundle(
        self,
        run: RunName,
        case: str,
        folder: FilePath,
        *,
        good: RunName | None = None,
        measure: str | None = None,
        progress: Progress = _SILENT,
    ) -> Bundle:
        """Writes a ticket, the IR of both sides and a stand-alone reproducer into a new or empty folder."""
        from optrack.compare.failure_facts import gather
        from optrack.diagnose.bundle import write_bundle
        from optrack.diagnose.subjects import subject_of

        run = self.get_run(run)
        good_run = None if good is None else self.get_run(good, beside=run)
        facts = gather(self.store, run, history.stored_case(self.store, case, run), good_run, measure)
        return write_bundle(subject_of(self.store, facts, self.settings), Path(folder), progress)

    def reduce(
        self,
        run: RunName,
        case: str,
        folder: FilePath,
        *,
        budget: float | str = DEFAULT_BUDGET,
        good: RunName | None = None,
        good_tool: str | None = None,
        good_device: str | None = None,
        tool: str | None = None,
        arch: str | None = None,
        python: str | None = None,
        llir: str | None = None,
        llvm_reduce: str | None = None,
        progress: Progress = _SILENT,
    ) -> Reduction:
        """Shrinks a kernel that does not build, or a launch with wrong values. `budget` is seconds, or as "10m"."""
        from optrack.compare.failure_facts import gather
        from optrack.diagnose.reduction.reduce import Asked, reduce_case
        from optrack.diagnose.subjects import subject_of

        seconds = parse_duration(budget) if isinstance(budget, str) else budget
        asked = Asked(seconds, tool, arch, python, llir, llvm_reduce, good_tool, good_device)
        run = self.get_run(run)
        good_run = None if good is None else self.get_run(good, beside=run)
        facts = gather(self.store, run, history.stored_case(self.store, case, run), good_run)
        return reduce_case(subject_of(self.store, facts, self.settings), Path(folder), asked, progress)

    # Baselines and known issues

    def baselines(self) -> list[Run]:
        """The one that holds for each device model, variant and set."""
        return runs.current_baselines(self.store)

    def accept(self, run: RunName, *, force: bool = False) -> Run:
        """Makes the run the baseline. Without `force`, it refuses a run that is worse than the present one."""
        from optrack.workflows.accept import accept

        run = self.get_run(run)
        return accept(self._writing(), run, force, self.settings.kernels)

    def revoke(self, run: RunName) -> Revoked:
        """Takes back the run's acceptance. If it was the baseline, the one accepted before it holds again."""
        from optrack.workflows.accept import check_revocable, revoke

        check_revocable(run := self.get_run(run))
        return revoke(self._writing(), run)

    def tickets(self) -> list[Ticket]:
        """The known issues, one for each ticket, worst first. It reads their cases in every run."""
        return tickets.follow(self.store, known.listed(self.store))

    def ticket(self, which: int | str) -> Ticket:
        """The one with this id, pattern or URL."""
        from optrack.workflows.known_issues import one_ticket

        return tickets.follow(self.store, one_ticket(self.store, str(which)))[0]

    def edit_ticket(
        self, which: int | str, *, issue: str | None = None, owner: str | None = None, note: str | None = None
    ) -> Ticket:
        """Changes its URL, owner or note, and reopens nothing. An empty owner or note clears it."""
        from optrack.workflows.known_issues import edit_ticket, one_ticket

        if (issue, owner, note) == (None, None, None):
            raise InputError("Nothing to change: give --issue, --owner or --note.")
        if issue is not None and not issue.strip():
            raise InputError("A known issue needs a ticket.")
        patterns = one_ticket(self.store, str(which))
        edited = edit_ticket(self._writing(), patterns, issue and issue.strip(), owner, note)
        return tickets.follow(self.store, edited)[0]

    def known_issues(self) -> list[KnownIssue]:
        """The patterns of all tickets."""
        return known.listed(self.store)

    def add_known_issue(
        self,
        pattern: str,
        ticket: str,
        *,
        kinds: Sequence[str] = (),
        device: str | None = None,
        versions: str | None = None,
        owner: str | None = None,
        note: str | None = None,
        progress: Progress = _SILENT,
    ) -> KnownIssue:
        """It covers the failures that its cases have on record. `kinds` widens that to others; ["any"] to all."""
        from optrack.workflows.known_issues import add_issue, new_issue

        issue = new_issue(self.store, pattern, ticket, device, versions, note)
        return add_issue(self._writing(), issue, as_words(kinds), owner, progress)

    def mark_known(
        self,
        run: RunName,
        cases: Sequence[str],
        ticket: str,
        *,
        base: RunName | None = None,
        owner: str | None = None,
        note: str | None = None,
    ) -> int:
        """Adds to the ticket each of these cases that fails in the run or has vanished since `base`; says how many."""
        from optrack.workflows.marking import mark_cases

        run = self.get_run(run)
        base = None if base is None else self.get_run(base, beside=run)
        return mark_cases(self._writing(), run, base, list(as_words(cases)), ticket, owner, note)

    def verify_ticket(
        self, which: int | str, options: Options = _DEFAULTS, *, progress: Progress = _SILENT
    ) -> Verification:
        """Runs its cases as a trial, on today's stack or the one that `options` names, and says whether it is fixed."""
        from optrack.workflows.known_issues import one_ticket
        from optrack.workflows.verifying import verify

        return verify(self.path, self._writing, one_ticket(self.store, str(which)), options, self.settings, progress)

    def reopen_known_issues(self, which: int | str, *, whole_ticket: bool = False) -> list[KnownIssue]:
        """The patterns with this id, text or ticket then cover their cases as they fail now."""
        from optrack.workflows.known_issues import reopen

        issues = known.named(self.store, str(which), whole_ticket)
        return reopen(self._writing(), issues)

    def remove_known_issues(self, which: int | str, *, whole_ticket: bool = False) -> list[KnownIssue]:
        """Removes the patterns with this id, text or ticket, or all that their tickets have, and returns them."""
        issues = known.named(self.store, str(which), whole_ticket)
        known.remove(self._writing(), issues)
        return issues

    def import_skip_lists(
        self,
        paths: Sequence[FilePath],
        *,
        ticket: str | None = None,
        device: str | None = None,
        progress: Progress = _SILENT,
    ) -> ImportedIssues:
        """Adds the entries of these skip lists as known issues."""
        from optrack.workflows.known_issues import import_skip_lists

        return import_skip_lists(self._writing, _names(paths), ticket, device, progress)

    def skip_list(
        self, run: RunName = "latest", *, format: str = "triton", flaky: bool = False, against: Sequence[FilePath] = ()
    ) -> SkipList:
        """The run's bad tests as a skip list, and the entries of `against`, or the known issues, that can go."""
        from optrack.workflows.skip_list import skip_list

        return skip_list(self.store, self.get_run(run), format, flaky, _names(against))

    # Bringing results in, and housekeeping

    def import_results(
        self,
        paths: Sequence[FilePath],
        *,
        label: str | None = None,
        stack: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        date: str | None = None,
        covers: Covers | None = None,
        skip_bad: bool = False,
        progress: Progress = _SILENT,
    ) -> Imported:
        """Stores JUnit files and logs as one run. A path is a file, a folder or an archive."""
        from optrack.workflows.importing import checked, import_files

        given = checked(label, stack or {}, env or {}, date, covers)
        check_writable(self.path)
        return import_files(self.store, self._writing, _names(paths), given, skip_bad, progress)

    def merge(self, sources: Sequence[FilePath] = ()) -> Merged:
        """Takes in the runs, baselines and known issues of other databases, and folds shards into one run."""
        from optrack.workflows.merging import merge_files

        check_writable(self.path)
        return merge_files(self.path, self._writing, list(map(Path, _names(sources))))

    def label(
        self, run: RunName, label: str | None = None, *, note: str | None = None, progress: Progress = _SILENT
    ) -> Run:
        """Changes the run's label, its note, or both. An empty text clears one."""
        from optrack.workflows.labelling import relabel

        return relabel(self._writing, self.get_run(run), label, note, progress)

    def plan_pruning(self, policy: PrunePolicy) -> PrunePlan:
        """What `prune` would drop. Nothing is changed."""
        from optrack.workflows.pruning import plan

        return plan(self.store, policy)

    def prune(self, plan: PrunePlan, *, progress: Progress = _SILENT) -> Pruned:
        """Drops no more than the plan says."""
        from optrack.workflows.pruning import prune

        for records in unfinished_records(self.path):
            records.finish()
        # On a full disk the file is rewritten, which no connection of ours may be open for.
        self.close()
        return prune(self.path, plan, progress.warn)
