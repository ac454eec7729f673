"""Reads every file of one import."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from optrack.importers import benchmark_reports, limits, model_results
from optrack.importers.junit import read_junit
from optrack.importers.lines import clean_lines
from optrack.importers.origin import Environment, read_env
from optrack.importers.parsed import BrokenFile, ParsedFile
from optrack.importers.sources import Source, Walker
from optrack.importers.tables import read_rows, separator_of
from optrack.importers.texts import Texts
from optrack.model.errors import InputError
from optrack.model.secrets import mask, shell_secrets
from optrack.model.text import listing

_LISTED_PROBLEMS = 20
_HEADERS = (*model_results.HEADERS, *benchmark_reports.HEADERS)
#: The harness writes further files beside its results, such as its compilers' timings.
_BESIDE_RESULTS = (("dev", "name", "batch_size"), ("model", "reason", "user_stack"))


@dataclass
class Gathered:
    texts: Texts
    reports: list[ParsedFile] = field(default_factory=list)
    environments: dict[str, Environment] = field(default_factory=dict)
    #: Files with no results that describe a stack.
    descriptions: list[ParsedFile] = field(default_factory=list)
    #: Each of these two is a file's name and what is wrong with it.
    empty: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    #: As `empty`, but no reason to refuse the rest: a suite may select nothing, and an artifact holds other logs too.
    harmless: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    digests: set[bytes] = field(default_factory=set)
    #: JUnit files of no bytes, which a runner that was killed leaves behind.
    cut_short: int = 0
    results: int = 0
    name_bytes: int = 0


def _why_empty(source: Source, report: ParsedFile) -> str:
    if not source.head.strip():
        return "it is empty"
    if report.stops:
        return f"no test results in it; {report.stops[0]}"
    hint = " (a log names passing tests only under -v)" if report.is_log else ""
    return f"no test results in it{hint}"


def _read_table(source: Source, texts: Texts) -> ParsedFile | None:
    if (rows := read_rows(source.name, iter(lambda: source.text.readline(limits.TEXT), ""), _HEADERS)) is None:
        return None
    report = ParsedFile(source.name, is_table=True)
    benchmark_reports.add_benchmarks(report, texts, [row for row in rows if "dev" not in row.cells])
    setup = model_results.Setup.of_file(source.name)
    model_results.add_models(report, texts, [row for row in rows if "dev" in row.cells], setup)
    return report


def _read(gathered: Gathered, source: Source) -> bool:
    """Whether the file is part of the run."""
    if 4 * source.head.count("\0") > len(source.head):
        raise BrokenFile("it is binary or UTF-16; save it as UTF-8")
    if source.name.lower().endswith(".env"):
        gathered.environments[source.name] = read_env(clean_lines(source.text))
        return True
    top = source.head.lstrip().splitlines()[:1]
    if source.name.lower().endswith((".csv", ".tsv")) or any(separator_of(line, _HEADERS) for line in top):
        if (table := _read_table(source, gathered.texts)) is None:
            if source.is_named and not any(separator_of(line, _BESIDE_RESULTS) for line in top):
                gathered.empty.append(f"{source.name}: it has no header of model results or of a benchmark report")
            else:
                gathered.passed_over.append(source.name)
            return False
        report = table
    elif source.head.lstrip().startswith(("<?xml", "<testsuite", "<!DOCTYPE test")) or source.name.endswith(".xml"):
        report = (
            read_junit(source.name, source.text, gathered.texts) if source.head.strip() else ParsedFile(source.name)
        )
    else:
        # The readers of logs take a while to compile their patterns.
        from optrack.importers.logs import read_log

        report = read_log(source.name, source.text, gathered.texts, source.head)
    # Bare ids with no session around them are a list of tests, not a run of them.
    if report.results or report.failing_exit or (report.stops and (report.unfinished or not report.is_log)):
        gathered.reports.append(report)
        gathered.results += len(report.results)
        limits.check(gathered.results, limits.RESULTS, "The import", "results")
        gathered.name_bytes += report.name_bytes
        limits.check(gathered.name_bytes, limits.NAME_BYTES, "The import", "bytes of names")
        return True
    if report.described and not report.stops:
        gathered.descriptions.append(report)
        return True
    if report.stops:
        gathered.broken.append(f"{source.name}: {_why_empty(source, report)}")
    elif source.is_named and (report.is_log or "<testsuite" not in source.head):
        gathered.empty.append(f"{source.name}: {_why_empty(source, report)}")
    elif source.is_named or source.name.lower().endswith((".xml", ".log", ".csv")):
        gathered.harmless.append(f"{source.name}: {_why_empty(source, report)}")
        gathered.cut_short += not (report.is_log or source.head.strip())
    else:
        gathered.passed_over.append(source.name)
    return False


def read_paths(paths: Sequence[str], texts: Texts) -> Gathered:
    walker = Walker(lambda source: _read(gathered, source))
    gathered = Gathered(texts, broken=walker.broken, passed_over=walker.passed_over, digests=walker.digests)
    for path in dict.fromkeys(paths):
        before = _files_read(gathered)
        walker.walk(path)
        if _files_read(gathered) == before and path not in gathered.passed_over[-1:]:
            gathered.empty.append(f"{path}: no JUnit file, CSV file or log with test results in it")
    return gathered


def gather(paths: list[str], texts: Texts, skip_bad: bool) -> Gathered:
    gathered = read_paths(paths, texts)
    usable = any(report.results or report.unfinished for report in gathered.reports)
    problems = gathered.broken + gathered.empty + ([] if usable else gathered.harmless)
    if not usable and not problems:
        reasons = {report.name: report.failing_exit or report.stops[0] for report in gathered.reports}
        stops = [f"{name}: no test results in it; {reason}" for name, reason in reasons.items()]
        problems = stops or [f"{listing(paths)}: no JUnit file, CSV file or log with test results"]
    if problems and not (skip_bad and usable):
        more = [f"+{len(problems) - _LISTED_PROBLEMS:,} more"] if len(problems) > _LISTED_PROBLEMS else []
        advice = " Pass --skip-bad to import the rest." if usable else ""
        message = "\n  ".join([f"Nothing was stored.{advice}", *problems[:_LISTED_PROBLEMS], *more])
        raise InputError(mask(message, shell_secrets()))
    return gathered


def _files_read(gathered: Gathered) -> int:
    used = gathered.reports, gathered.environments, gathered.descriptions
    return sum(map(len, (*used, gathered.empty, gathered.harmless, gathered.broken)))
