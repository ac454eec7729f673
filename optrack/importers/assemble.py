"""Makes one run of all that an import's files say, and stores it."""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from optrack.backends.vendors import device_of
from optrack.importers import limits
from optrack.importers.gather import Gathered
from optrack.importers.identities import StoredCases, mask_ids, name_opinfo_tests, name_rows, unify_spellings
from optrack.importers.messages import attempt_of
from optrack.importers.parsed import ParsedFile, Reported, Samples
from optrack.importers.texts import Text, Texts
from optrack.model.cases import DEFAULT_DTYPES, DTYPES, EXIT_CASE, OPINFO_SUITE, OpCase, is_glob, parse_case
from optrack.model.errors import InputError
from optrack.model.results import BAD, Outcome
from optrack.model.run_options import RunOptions
from optrack.model.runs import SIDE_PURPOSES, Run, now
from optrack.model.secrets import mask_values
from optrack.model.selection import Covers, Selection, Selector
from optrack.model.spellings import place_of
from optrack.model.text import listing, plural, printable
from optrack.model.variant import Variant
from optrack.store import interned, recording, runs
from optrack.store.database import Db

_UNDATED = datetime.min.replace(tzinfo=timezone.utc)
_MOST_WARNINGS = 20
_NO_PARAMETERS: Mapping[str, str] = {}
#: A test with a result cannot vanish, so listing it only describes the run, and a longer list would not.
_MOST_LISTED = 200


@dataclass(frozen=True)
class Given:
    """What the user says of an import, which outranks what its files say."""

    label: str | None = None
    stack: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    date: datetime | None = None
    covers: Covers | None = None


def uid_of(gathered: Gathered, given: Given) -> str:
    facts: list[object] = [given.stack, mask_values(given.env), given.date, given.covers or "files"]
    facts.append(bool(gathered.broken or gathered.cut_short))
    # Declaring `files` changes the verdict, so it is not the import that declared nothing.
    facts += ["declared"] if given.covers == "files" else []
    said = json.dumps(facts, sort_keys=True, default=str)
    return hashlib.sha256(b"".join([said.encode(), *sorted(gathered.digests)])).hexdigest()[:32]


def _stack(gathered: Gathered, given: Given) -> dict[str, str]:
    found: dict[str, tuple[str, str]] = {}
    stacks = {file: environment.stack for file, environment in gathered.environments.items()}
    for file, stack in (stacks | {report.name: report.stack for report in gathered.reports}).items():
        for name, value in stack.items():
            first_value, first_file = found.setdefault(name, (value, file))
            if value != first_value and name not in given.stack:
                raise InputError(
                    f"A run has one stack, but {name} is {first_value!r} in {first_file} and {value!r} in {file}."
                    f" Import them one at a time, or settle it with --stack {name}=VALUE."
                )
    return {name: value for name, (value, _) in found.items()} | dict(given.stack)


def _described(gathered: Gathered, known: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The fields that only collect_env's output gives, with its warnings."""
    values: dict[str, set[str]] = defaultdict(set)
    for report in (*gathered.reports, *gathered.descriptions):
        for name in report.described.keys() - known.keys():
            values[name] |= report.described[name]
    found = {name: min(each) for name, each in values.items() if len(each) == 1}
    several = sorted(values.keys() - found.keys())
    return found, [f"collect_env gives more than one {listing(several)}; settle it with --stack."] if several else []


def date_of(gathered: Gathered, given: Given) -> datetime | None:
    of_artifacts = [environment.started for environment in gathered.environments.values() if environment.started]
    of_reports = [report.started for report in gathered.reports if report.started]
    return given.date or min(of_artifacts or of_reports, default=None)


def _started(date: datetime | None) -> tuple[str, list[str]]:
    """With its warnings. A run dated in the future would stay `latest`, and hide every run until then."""
    present = now()
    stated = date.strftime("%Y-%m-%dT%H:%M:%SZ") if date else present
    if stated <= present:
        return stated, []
    return present, [f"The date {stated} is in the future, so the run has the time of its import."]


def _warnings(gathered: Gathered) -> list[str]:
    warnings = [f"Skipped {problem}" for problem in (*gathered.broken, *gathered.empty, *gathered.harmless)]
    warnings += [warning for report in gathered.reports for warning in report.warnings]
    more = [f"+{len(warnings) - _MOST_WARNINGS:,} more warnings"] if len(warnings) > _MOST_WARNINGS else []
    return [*warnings[:_MOST_WARNINGS], *more]


def _ops_and_others(tests: Iterable[str]) -> tuple[list[OpCase], list[str]]:
    ops, others = [], []
    for test in tests:
        if parsed := parse_case(test):
            ops.append(parsed)
        else:
            others.append(test)
    return ops, others


def _covering(place: str, test: str) -> str:
    if place.endswith(".py"):
        # The file's own id, which a collection error has, is covered too.
        return f"{place}*"
    return test if test == place else f"{place}::*" if test.startswith("::", len(place)) else f"{place}/*"


def selection_of(reports: list[ParsedFile], places: list[set[str]], covers: Covers) -> Selection:
    """What an import is taken to have selected, which decides what can have vanished from it."""
    if covers == "all":
        return Selection((Selector("*", DTYPES),), ("*",))
    dtypes: set[str] = set()
    patterns: set[str] = set()
    partial: set[str] = set()
    for report, own in zip(reports, places, strict=True):
        is_whole = covers == "files" and report.lists_all
        if is_whole and all(place.endswith(".py") for place in own):
            # A Python file is covered whatever its tests are called, so none of them has to be read.
            patterns.update(_covering(place, place) for place in own if not is_glob(place))
        elif is_whole:
            ops, others = _ops_and_others(test for test in report.results if "::" not in test)
            dtypes.update(op.dtype for op in ops)
            neighbours = {place_of(test): test for test in others}
            neighbours |= {test.partition("::")[0]: test for test in report.results if "::" in test}
            patterns.update(_covering(place, test) for place, test in neighbours.items() if not is_glob(place))
        elif len(partial) <= _MOST_LISTED:
            partial.update(report.results)
    selectors = [Selector("*", tuple(sorted(dtypes.union(DEFAULT_DTYPES))))] if dtypes else []
    wide = Selection(tuple(selectors), tuple(patterns))
    # As a pattern, `test_op[*]` would select its neighbours.
    listed = [test for test in sorted(partial) if not wide.covers(test) and not is_glob(test)]
    ops, others = _ops_and_others(listed[:_MOST_LISTED])
    selectors += [Selector(op.op, (op.dtype,)) for op in ops]
    return Selection(tuple(selectors), (*sorted(patterns), *others))


def assemble(gathered: Gathered, given: Given, stored_cases: StoredCases) -> tuple[Run, ParsedFile]:
    # A retry is told from a first attempt by its time, and without one by the order of the files.
    reports = sorted(gathered.reports, key=lambda report: (not report.is_log, report.started or _UNDATED))
    name_rows(reports)
    mask_ids(reports)
    stack = _stack(gathered, given)
    described, stack_warnings = _described(gathered, stack)
    of_model = device_of((described | stack).get("device_name", ""))
    devices = name_opinfo_tests(reports, stack.get("device") or of_model)
    stack["device"] = stack.get("device") or devices.chosen or of_model or ""
    if stack["device"] != of_model:
        # The machine has that GPU, but these tests did not run on it.
        described = {name: value for name, value in described.items() if name not in ("device_name", "driver")}
    stack = described | stack
    places = unify_spellings(reports, stored_cases)

    unfinished = {test for report in reports for test in report.unfinished}
    for report in reports if unfinished else ():
        unfinished -= report.results.keys()
    stops = [f"{listing(sorted(unfinished), 3)} started and never reported"] if unfinished else []
    stops += [f"{report.name}: {stop}" for report in reports for stop in dict.fromkeys(report.stops)]
    stops += [f"{plural(len(gathered.broken), 'file')} could not be read"] if gathered.broken else []
    stops += [f"{plural(gathered.cut_short, 'JUnit file')} had no content"] if gathered.cut_short else []
    # What an import that stopped short lacks was not reached; it has not vanished.
    covers = "listed" if stops else given.covers or "files"
    coverage = None
    if covers != "all" and (covers == "listed" or not any(report.lists_all for report in reports)):
        coverage = "Its files may list only some of the tests, so they say nothing of the others."
    selection = selection_of(reports, places, covers)

    everything = ParsedFile("The import", unfinished=unfinished, most_tests=limits.RESULTS)
    for report in reports:
        everything.take(report)
    ended = next((report.failing_exit for report in reports if report.failing_exit), None)
    if ended and not stops and all(seen.outcome not in (*BAD, "xpass") for seen in everything.results.values()):
        everything.add(EXIT_CASE, Reported("fail", text=gathered.texts.put(Text(ended))))
    started, date_warnings = _started(date_of(gathered, given))
    run = Run(
        stack,
        "import",
        Variant(given.env),
        selection,
        uid=uid_of(gathered, given),
        label=given.label,
        complete=not stops,
        started=started,
        options=RunOptions(coverage=coverage, covers=given.covers),
        warnings=tuple(map(printable, date_warnings + stack_warnings + _warnings(gathered) + devices.warnings)),
        stopped="; ".join(stops[:3]) + (f"; +{len(stops) - 3:,} more" if len(stops) > 3 else "") or None,
        planned=len(everything.results) + len(unfinished),
    )
    return run, everything


def _alike(db: Db, report: ParsedFile, texts: Texts) -> Iterator[recording.Alike]:
    """Most tests differ only in name and time, so what they have in common is worked out once."""
    groups: dict[tuple[Outcome, str, bool, int, Samples, str, bool], dict[int, float]] = defaultdict(dict)
    # In order, the names are looked up in their index, and added to it, from one end.
    ids = interned.case_ids(db, dict.fromkeys(sorted(report.results), _NO_PARAMETERS))
    for case, (outcome, seconds, suite, flaky, text, samples, inputs) in report.results.items():
        case_id = ids[case]
        if "." not in case and parse_case(case):
            groups[outcome, OPINFO_SUITE, flaky, text, samples, inputs, True][case_id] = seconds
        else:
            groups[outcome, suite or place_of(case), flaky, text, samples, inputs, False][case_id] = seconds
    for (outcome, suite, flaky, text, samples, inputs, is_whole_test), times in groups.items():
        seen = Reported(outcome, flaky=flaky, samples=samples, inputs=inputs)
        yield recording.Alike(attempt_of("", seen, texts.get(text), suite, is_whole_test), times)


def _undated_uid(run: Run, latest: Run | None) -> str:
    """Two weeks' files may be the same to the byte if they have no date. They are a repeat only of the latest run."""
    content = run.uid[:16]
    if latest and latest.uid.startswith(content) and (run.label and printable(run.label)) in (None, latest.label):
        return latest.uid
    # By its content alone, a merge would take it for the run of another week.
    return content + uuid.uuid4().hex[16:]


def store(db: Db, run: Run, report: ParsedFile, texts: Texts, is_dated: bool) -> tuple[Run, bool]:
    """The stored run, and whether it is new."""
    with db.transaction():
        if not is_dated:
            in_history = (other for other in reversed(runs.listed(db)) if other.purpose not in SIDE_PURPOSES)
            run = replace(run, uid=_undated_uid(run, next(in_history, None)))
        if earlier := runs.by_uid(db, run.uid):
            return earlier, False
        plan = [*report.results, *sorted(report.unfinished)] if report.unfinished else None
        run_id = runs.create(db, replace(run, complete=False), plan).id
        recording.record_alike(db, run_id, _alike(db, report, texts))
        return runs.update(db, run_id, complete=run.complete), True
