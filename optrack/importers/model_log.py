"""Follows the harness of PyTorch's model benchmarks through a log. Only the log says why a model failed."""

import re
from collections import defaultdict

from optrack.importers.exits import outcome_of
from optrack.importers.messages import exception_in, last_traceback
from optrack.importers.model_results import DEVICE, FAILURES, HEADERS, Setup, add_models, judged
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.runners import Runner, Started
from optrack.importers.tables import read_rows, separator_of
from optrack.importers.texts import Text, Texts, short_line
from optrack.model.cases import EXIT_CASE
from optrack.model.results import BAD, Outcome

_HEADING = re.compile(rf"(?P<device>{DEVICE}) +(?P<mode>eval|train) +(?P<model>\S{{1,300}})(?: +(?P<rest>.*))?")
_STATUS = re.compile(
    rf"(?P<word>pass|pass_due_to_skip|{'|'.join(FAILURES)})|(?:.{{0,60}} )?\d+\.\d+x(?:[ \]].{{0,60}})?"
)
_ONLY_OF_ACCURACY = re.compile(r"pass.*|fail_.*|.*OOM|eager_(?!fail).*")
_COMMAND = re.compile(r"(?:^|[ /\\])(?P<suite>huggingface|timm_models|torchbench)\.py(?P<flags> +-.*)")
_OUTPUT = re.compile(r" --output[ =]['\"]?([^\s'\"]+)")
_FLAG = re.compile(r" --(accuracy|performance|training|inference|b?float\d\d|amp)(?= |$)")
_AMP_DTYPE = re.compile(r" --amp-dtype[ =](\w+)")
_CHILD_FAILED = re.compile(r"Run failed with return code: +(-?\d{1,10})")
_ROW = re.compile(rf"{DEVICE},")
_DIFFERENCE = re.compile(r"(?:RMSE \(res-fp64\): (?P<error>[\d.]+|nan|inf)|Accuracy failed|Similarity score=).*")
_BELOW_THE_ERROR = re.compile(r"\n(?:TorchDynamo optimized model failed to run|WARNING:common:)")
#: torch's loggers put this before each line of a traceback.
_LOGGER = re.compile(r"^(?:\[rank\d+\]:)?[EW]\d{4} [\d:.]+ \d+ \S+:\d+\](?: \[[\d/_!]+\])? ?", re.M)


def _setup_of(command: re.Match[str]) -> Setup:
    """As the name of its file has it, where that says as much, so that the log and the file name a case alike."""
    flags = command["flags"]
    words = [f"amp_{dtype}" for dtype in _AMP_DTYPE.findall(flags)] + _FLAG.findall(flags)
    by_flags = Setup.of_words(" ".join([command["suite"], *words]))
    output = _OUTPUT.search(flags)
    return Setup.of_file(output[1]).filled_from(by_flags) if output else by_flags


class ModelLog(Runner):
    OPENING = rf"{DEVICE} +(?:eval|train) |dev,name,|Run failed with return"
    TOTALS = re.compile("(?!)")

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        super().__init__(report, texts)
        self._named = self._setup = Setup.of_file(report.name)
        #: Since the last command. Where a status could be of accuracy or of performance, the others' statuses decide.
        self._models: list[tuple[Setup, str, Reported | None]] = []
        self._scenario = ""
        #: A file of results that was printed into the log.
        self._table: list[str] = []

    @property
    def quoting(self) -> bool:
        return self.started is not None

    def claim(self, line: str) -> bool:
        if heading := _HEADING.fullmatch(line):
            self.settle(went_on=True)
            self.report.note_device(heading["device"].partition(":")[0])
            self._setup = self._setup._replace(mode=Setup.of_words(heading["mode"]).mode)
            self.started = Started(heading["model"])
            # Older versions print the status on the same line.
            self.add_output(heading["rest"] or "")
        elif failed := _CHILD_FAILED.match(line):
            self._take_failed_child(outcome_of(int(failed[1])), short_line(line))
        elif line.startswith("dev,name,") and separator_of(line, HEADERS):
            self.settle(went_on=True)
            self._table.append(f"{line}\n")
        elif not self.started and (command := _COMMAND.search(line)):
            self._finish()
            setup = _setup_of(command)
            self._setup = self._named.filled_from(setup) if self._named.suite else setup
        else:
            return False
        return True

    def add_output(self, line: str) -> None:
        if self.started and (status := _STATUS.fullmatch(line.strip())):
            self._end_model(*judged(status["word"] or "pass"))
            if not status["word"] or _ONLY_OF_ACCURACY.fullmatch(status["word"]):
                self._scenario = "accuracy" if status["word"] else "performance"
                self._models[-1] = self._setup._replace(scenario=self._scenario), *self._models[-1][1:]
        elif self.started:
            self.started.add_output(line)
        elif self._table and _ROW.match(line.lstrip()):
            self._table.append(f"{line.strip()}\n")

    def _end_model(self, outcome: Outcome, summary: str) -> None:
        assert self.started is not None
        model, output, self.started = self.started.test, _LOGGER.sub("", str(self.started.output)), None
        text, errors = Text(summary), []
        if outcome in BAD and summary.startswith(("fail_accuracy", "eager_two_runs")):
            found = list(_DIFFERENCE.finditer(output))
            text = Text("\n".join([summary, *(each[0] for each in found[:10])]), output=output)
            errors = [float(each["error"]) for each in found if each["error"] and summary.startswith("fail")]
        elif outcome in BAD:
            traceback = _BELOW_THE_ERROR.split(last_traceback(output), maxsplit=1)[0]
            text = Text(summary, traceback) if "Traceback (most" in traceback else Text(summary, output=output)
        samples = (("error", max(errors)),) if errors else ()
        self._note(model, Reported(outcome, text=self.texts.put(text), samples=samples))

    def _note(self, model: str, seen: Reported | None) -> None:
        self.report.count_name(f"{self._setup}{model}")
        self._models.append((self._setup, model, seen))

    def _take_failed_child(self, outcome: Outcome, words: str) -> None:
        """The harness runs each model in a process of its own. One that dies gets no row, and the harness goes on."""
        last = self._models[-1][2] if self._models else None
        if self.started:
            self._end_model(*(self.started.find_death() or (outcome, words)))
        elif not (last and last.outcome in BAD) or outcome != "fail":
            self.report.add(EXIT_CASE, Reported(outcome, text=self.texts.put(Text(words))))

    def settle(self, went_on: bool) -> None:
        if self.started is None:
            return
        output = str(self.started.output)
        if death := self.started.find_death():
            self._end_model(*death)
        elif "Traceback (most" in output and exception_in(last_traceback(output)):
            self._end_model("fail", "")
        elif went_on:
            self._end_model("crash", "The harness printed no status for this model.")
        else:
            self._note(self.started.test, None)
            self.started = None

    def _finish(self) -> None:
        rows = read_rows(self.report.name, self._table, HEADERS) or []
        of_table = ("accuracy" if "accuracy" in rows[0].cells else "performance") if rows else ""
        for setup, model, seen in self._models:
            case = setup._replace(scenario=setup.scenario or self._scenario or of_table or "accuracy").case(model)
            if case in self.session.results and not setup.dtype:
                self.report.warnings[:] = [
                    f"{self.report.name} has a model twice, and no command that says how it ran."
                ]
            if seen:
                self.session.add(case, seen, ran_again=True)
            else:
                self.session.leave_unfinished(case)
        table = ParsedFile(self.report.name, warnings=self.report.warnings, stack=self.report.stack)
        add_models(table, self.texts, rows, self._setup)
        join_logs([self.session], [table])
        self.session.take(table)
        # A log does not say which models there were to run.
        self.end_session(lists_all=False)
        self._models, self._table, self._scenario = [], [], ""

    def close(self) -> None:
        self.settle(went_on=False)
        self._finish()


def _table_group(group: str, groups: set[str]) -> str:
    """A log and a file may each know more of the setup than the other."""
    parts = set(group.split("/"))
    fitting = [other for other in groups if parts <= set(other.split("/")) or parts >= set(other.split("/"))]
    return fitting[0] if len(fitting) == 1 and group not in groups else group


def join_logs(logs: list[ParsedFile], tables: list[ParsedFile]) -> None:
    """Gives the logs' models the names that they have in the files, and each failed row its error from a log."""
    table_of = {case: table for table in tables for case in table.results}
    groups = {case.partition("::")[0] for case in table_of}
    for log in logs if groups else ():
        by_group = defaultdict(list)
        for case in (*log.results, *log.unfinished):
            by_group[case.partition("::")[0]].append(case)
        renamed = {group: _table_group(group, groups) for group in by_group}
        log.rename({c: new + c[len(old) :] for old, new in renamed.items() if new != old for c in by_group[old]})
        for case in [case for case, seen in log.results.items() if seen.outcome in BAD and case in table_of]:
            if (row := table_of[case].results[case]).outcome in BAD:
                table_of[case].results[case] = log.results.pop(case)._replace(inputs=row.inputs)
