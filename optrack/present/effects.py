"""What else a change did, in words: the cases that still pass, grouped by the change that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from optrack.backends.pipeline import PIPELINE
from optrack.compare.effects import BOILERPLATE, MOST_READ, NOT_READ, UNKNOWN, Effect
from optrack.model.cases import Case
from optrack.model.text import first_line, plural
from optrack.store.touched import Touched

TITLE = "What else changed"
_MOST_LINES, _LONGEST_LINE = 3, 150
_WHAT = {
    "inputs": "other inputs, so that outputs cannot be compared",
    "reference": "the same kernels, and another result from eager",
    "none": "the same kernels",
    UNKNOWN: "a difference that the recorded stages do not show",
    NOT_READ: f"other code, which was not read, as about {MOST_READ:,} cases are at most",
    BOILERPLATE: "the same kernels, and other boilerplate in the wrapper",
}


class EffectView(NamedTuple):
    effect: Effect
    title: str
    #: Each begins with `-` or `+`, but for a last one that says what is left out.
    lines: list[str]
    #: The cases that have more to them than their names, each with that.
    rows: list[tuple[Case, str]]
    others: Sequence[Case]


def _share(ratio: float | None) -> str:
    return "unknown" if ratio is None else "under 0.1%" if 0 < ratio < 0.001 else f"{ratio:.1%}"


def drift_words(before: float | None, after: float | None) -> str:
    old, new = (_share(ratio) for ratio in (before, after))
    return f"error {old} → {new} of tolerance"


def headline(touched: Sequence[Touched]) -> str:
    drifted, inputs = sum(each.drifted for each in touched), sum(each.other_inputs for each in touched)
    counts = {"output bits": drifted, "inputs": inputs}
    said = ", ".join(f"the {what} of {plural(count, 'passing case')}" for what, count in counts.items() if count)
    return f"{TITLE}: {said or 'generated code'}"


def _what(effect: Effect) -> str:
    if effect.stage in _WHAT:
        return _WHAT[effect.stage]
    title = PIPELINE[effect.stage].title
    if effect.shared is None:
        return "the same generated code and another binary" if effect.stage == "binary" else f"other {title}"
    if not effect.shared.lines:
        return f"the same lines of {title} in another order or number"
    if effect.shared.with_more == len(effect.cases):
        return f"similar changes of the {title}"
    return f"{'the same' if effect.cases[1:] else 'a'} change of the {title}"


def _lines(effect: Effect) -> list[str]:
    lines, with_more = effect.shared or ([], 0)
    shown = [line for sign in "-+" for line in [each for each in lines if each[0] == sign][:_MOST_LINES]]
    rest = [plural(len(lines) - len(shown), "more line")] * (len(shown) < len(lines))
    rest += [f"other changes in {with_more:,} of them"] * (0 < with_more < len(effect.cases))
    return [*(first_line(line, _LONGEST_LINE) for line in shown), *[f"… and {', and '.join(rest)}"] * bool(rest)]


def view_of(effect: Effect) -> EffectView:
    count, drifted = len(effect.cases), len(effect.drifted)
    bits = f"; {drifted:,} give{'s' * (drifted == 1)} other bits" if count > 1 else "; it gives other bits"
    rows = [(case, drift_words(*errors) if errors != (None, None) else "") for case, errors in effect.drifted.items()]
    for case, (old, new) in effect.inputs.items():
        rows.append((case, f"other values in {new}" if old == new else f"{old} → {new}"))
    ops = list(dict.fromkeys(case.function for case in effect.cases)) if all(c.opinfo for c in effect.cases) else []
    of = f" of {' and '.join(ops)}" * (0 < len(ops) <= 2)
    title = f"{plural(count, 'case')}{of} with {_what(effect)}" + bits * bool(drifted)
    told = {case for case, _ in rows}
    return EffectView(effect, title, _lines(effect), rows, [case for case in effect.cases if case not in told])
