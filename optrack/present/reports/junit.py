"""JUnit for CI. It is red exactly when the check is, and nothing that went wrong shows as a pass."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from optrack.model.cases import Case, sort_key
from optrack.model.flips import Flip
from optrack.model.results import Detail, Result
from optrack.model.text import printable
from optrack.present.reports.outline import Report, runs_of
from optrack.present.results import outcome_word, summarise
from optrack.present.review import Review
from optrack.present.runs import subject_of
from optrack.present.sections import FlipsView, gaps_views


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text) or None
    return element


def _add_failure(test: Element, review: Review, flip: Flip) -> None:
    row = review.row(flip)
    parts = [review.records.detail(flip.subject).message, "\n".join(FlipsView(review, [flip]).commands)]
    message = "; ".join(filter(None, [f"{flip.change}: {row.transition}", row.summary]))
    _add(test, "failure", "\n\n".join(filter(None, parts)), message=message, type=flip.change)


def _why_no_pass(result: Result | None, detail: Detail, ticket: str | None, lone: bool) -> str:
    accepted = "not compared" if lone else "not a new failure"
    lead = f"known issue {ticket}" if ticket else accepted if result and result.bad else ""
    return ": ".join(filter(None, [lead, outcome_word(result), summarise(result, detail) if result else ""]))


def _add_suite(root: Element, review: Review, prefix: str) -> None:
    new = review.new
    suite = _add(root, "testsuite", name=f"{runs_of(review)}: {subject_of(review.new)}", timestamp=new.started[:19])
    properties = _add(suite, "properties")
    means = {f"percent slower: {each.name}": f"{each.percent:.2f}" for each in review.numbers.suites}
    for name, value in {"verdict": review.verdict, **means, **new.stack, **new.variant.toggles()}.items():
        if value is not None:
            _add(properties, "property", name=name, value=value)
    # Always there, so that CI never sees an empty file or a test that comes and goes.
    verdict = _add(suite, "testcase", classname=f"{prefix}optrack", name="has a verdict", time="0")
    if reason := review.comparison.why_no_verdict():
        _add(verdict, "error", message=f"no verdict: {reason}", type="no verdict")

    flips = {flip.case: flip for flip in review.flips}
    tickets = {failure.result.case: failure.known.issue for failure in review.standing if failure.known}
    tickets |= {case: flip.known.issue for case, flip in flips.items() if flip.known}
    tickets |= {case: issue.issue for case, issue in review.comparison.waived.items()}
    gaps = {Case(gap.subject): (view, gap) for view in reversed(gaps_views(review)) for gap in view.gaps}
    ran: dict[Case, Result | None] = dict.fromkeys(gaps) | {case: flip.after for case, flip in flips.items()}
    ran |= {result.case: result for result in review.records.results()}
    details = review.records.details(result for result in ran.values() if result and not result.clean_pass)
    lone = {result.case for result in review.comparison.lone_failures}
    for case in sorted(ran, key=sort_key):
        result, flip, (view, gap) = ran[case], flips.get(case), gaps.get(case, (None, None))
        seconds = f"{result.ms / 1000 if result else 0:g}"
        test = _add(suite, "testcase", classname=prefix + case.enclosing_names[-1], name=case, time=seconds)
        if result and result.measures:
            measures = _add(test, "properties")
            for name, number in result.measures.items():
                _add(measures, "property", name=name, value=str(number))
        if flip and flip.blocking:
            _add_failure(test, review, flip)
        elif view and gap:
            _add(test, "error" if view.withholds_verdict else "skipped", message=f"{view.state}: {gap.reason}")
        elif result is None or not result.clean_pass:
            detail = details[result.detail_id if result else None]
            _add(test, "skipped", message=_why_no_pass(result, detail, tickets.get(case), case in lone))
    numbers = [review.numbers.headline, *review.numbers.sentences()] if review.numbers else []
    said = [review.verdict, *review.changes, review.coverage, *review.notes, *numbers]
    _add(suite, "system-out", "\n".join([*said, *(view.title for view in review.effects)]))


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
