"""JUnit for CI. It is red exactly when the check is, and nothing that went wrong shows as a pass."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from optrack.model.cases import Case, sort_key
from optrack.model.flips import Flip
from optrack.model.repro import repro_commands
from optrack.model.results import PASSING, Result
from optrack.model.text import printable
from optrack.present.reports.outline import Report, runs_of, subject_of
from optrack.present.review import Review, outcome_word, summarise
from optrack.store import interned, results


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text) or None
    return element


def _add_failure(test: Element, review: Review, flip: Flip) -> None:
    row = review.row(flip)
    parts = [interned.detail(review.db, flip.subject).message]
    if flip.after and flip.after.bad:
        parts.append("\n".join(repro_commands(review.new, flip.after)))
    message = "; ".join(filter(None, [f"{flip.change}: {row.transition}", row.summary]))
    _add(test, "failure", "\n\n".join(filter(None, parts)), message=message, type=flip.change)


def _why_no_pass(review: Review, result: Result | None, ticket: str | None, lone: bool) -> str:
    accepted = "not compared" if lone else "not a new failure"
    opening = f"known issue {ticket}" if ticket else accepted if result and result.bad else ""
    return ": ".join(filter(None, [opening, outcome_word(result), summarise(review.db, result) if result else ""]))


def _add_suite(root: Element, review: Review, prefix: str) -> None:
    new = review.new
    suite = _add(root, "testsuite", name=f"{runs_of(review)}: {subject_of(review)}", timestamp=new.started[:19])
    properties = _add(suite, "properties")
    for name, value in {"verdict": review.verdict, **new.stack, **new.variant.toggles()}.items():
        if value is not None:
            _add(properties, "property", name=name, value=value)
    # Always there, so that CI never sees an empty file or a test that comes and goes.
    verdict = _add(suite, "testcase", classname=f"{prefix}optrack", name="has a verdict", time="0")
    if reason := review.comparison.why_no_verdict():
        _add(verdict, "error", message=f"no verdict: {reason}", type="no verdict")

    flips = {flip.case: flip for flip in review.flips}
    tickets = {failure.result.case: failure.known.issue for failure in review.standing if failure.known}
    tickets |= {case: flip.known.issue for case, flip in flips.items() if flip.known}
    ran: dict[Case, Result | None] = {case: flip.after for case, flip in flips.items()}
    ran |= {result.case: result for result in results.of_run(review.db, new.id)}
    lone = {result.case for result in review.comparison.lone_failures}
    for case in sorted(ran, key=sort_key):
        result, flip = ran[case], flips.get(case)
        seconds = f"{result.ms / 1000 if result else 0:g}"
        test = _add(suite, "testcase", classname=prefix + case.enclosing_names[-1], name=case, time=seconds)
        if flip and flip.blocking:
            _add_failure(test, review, flip)
        elif result is None or result.outcome not in PASSING or result.flaky:
            _add(test, "skipped", message=_why_no_pass(review, result, tickets.get(case), case in lone))
    _add(suite, "system-out", "\n".join([review.verdict, *review.changes, review.coverage, *review.notes]))


def _count(element: Element) -> None:
    tags = Counter(child.tag for child in element.iter())
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(name, str(tags[tag]))
    element.set("time", f"{sum(float(test.attrib['time']) for test in element.iter('testcase')):.3f}")


def render(report: Report) -> str:
    root = Element("testsuites", name="optrack")
    models = {review.new.stack["device_name"] for review in report.reviews}
    for review in report.reviews:
        # CI systems fold tests of the same class and name into one, and go by them from week to week.
        new = review.new
        model = new.stack["device_name"] if len(models) > 1 else None
        variant = " ".join(filter(None, [new.options.stack_name, model, new.variant.describe()]))
        _add_suite(root, review, f"[{variant}] " if len(report.reviews) > 1 else "")
    if report.gaps:
        suite = _add(root, "testsuite", name="not compared")
        for number, gap in enumerate(report.gaps, start=1):
            test = _add(suite, "testcase", classname="optrack", name=f"run {number} has a verdict", time="0")
            _add(test, "error", message=f"no verdict: {gap}", type="no verdict")
    for element in (root, *root):
        _count(element)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
