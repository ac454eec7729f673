"""Where one run has only a whole OpInfo test and the other has its samples, whole tests are compared."""

from collections import Counter, defaultdict

from optrack.model.cases import Case
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run

#: A run, its results that the other run lacks, and every case that its selection held.
Side = tuple[Run, list[Result], set[Case]]


def fold(test: Case, samples: list[Result]) -> Result:
    """The verdict that PyTorch's own test would give: it stops at the first failing sample."""
    ran = [result for result in samples if result.outcome != "skip"] or samples
    speaker = next((r for r in ran if r.bad), None) or next((r for r in ran if r.outcome == "xfail"), ran[0])
    parsed = speaker.case.opinfo
    failed = parsed is not None and speaker.outcome not in (*PASSING, "skip")
    return speaker._replace(
        case=test,
        sample=parsed.sample if parsed and failed else None,
        flaky=speaker.flaky if failed else any(result.flaky for result in ran),
        ms=sum(result.ms for result in samples),
    )


def _fold_against(whole_side: Side, sample_side: Side) -> dict[Case, tuple[Result, Result]]:
    run, lone, found = sample_side
    wholes = {result.case: result for result in whole_side[1] if result.case.is_whole_test}
    samples: dict[Case, list[Result]] = defaultdict(list)
    for result in lone:
        if (test := result.case.test) != result.case and test in wholes:
            samples[test].append(result)
    sizes = Counter(case.test for case in found) if samples else Counter()
    pairs = {}
    for test, members in samples.items():
        whole, folded = wholes[test], fold(test, members)
        ran_all = run.selection.covers(test) and len(members) == sizes[test]
        # Some samples passing says nothing of a test that failed at another one.
        if ran_all or folded.outcome not in PASSING or whole.outcome in PASSING:
            pairs[test] = whole, folded
    return pairs


def pair_whole_tests(base: Side, new: Side) -> tuple[list[tuple[Result, Result]], list[Result], list[Result]]:
    """The pairs of whole tests, and what is left on each side."""
    pairs = _fold_against(base, new) | {test: (a, b) for test, (b, a) in _fold_against(new, base).items()}
    left_base, left_new = ([r for r in side[1] if r.case.test not in pairs] for side in (base, new))
    return list(pairs.values()), left_base, left_new
