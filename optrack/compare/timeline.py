"""Cases by runs, or by the commits, drivers, devices or variants that the runs had."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, compress, count, pairwise
from operator import or_

from optrack.model.runs import Run
from optrack.model.stack import LAYERS, short_value, stack_changes
from optrack.store.states import BITS

GROUPINGS = ("runs", "commits", "drivers", "devices", "variants")
#: The layers that get a row of marks, each with the fields that name it, best first.
_NAMED_BY = {
    "triton": ("triton_commit", "triton"),
    "torch": ("torch_commit", "torch"),
    "driver": ("agama", "driver"),
    "igc": ("igc",),
    "compiler": ("compiler",),
    "device": ("device_name", "device"),
}
_GROUPED_LAYERS = {"commits": ("triton", "torch"), "drivers": ("driver", "igc"), "devices": ("device",)}
#: For bytes.translate: 1 where a case was seen in several states, or flaky.
_UNSTEADY = bytes(bits.bit_count() > 1 or bits == BITS["flaky"] for bits in range(256))


@dataclass(frozen=True)
class Column:
    label: str
    runs: list[Run]
    #: By case id, the states seen in these runs.
    states: bytes

    def bits(self, case_id: int) -> int:
        return bits_at(self.states, case_id)


def bits_at(states: bytes, case_id: int) -> int:
    return states[case_id] if case_id < len(states) else 0


def words(bits: int) -> list[str]:
    return [state for state, bit in BITS.items() if bits & bit]


def combined(vectors: Sequence[bytes]) -> bytes:
    # As one long integer, 75,000 cases are combined in a single operation.
    joint = reduce(or_, (int.from_bytes(vector, "little") for vector in vectors), 0)
    return joint.to_bytes(max(map(len, vectors), default=0), "little")


def _name(run: Run, layer: str) -> str:
    field = next((field for field in (*_NAMED_BY[layer], *LAYERS[layer]) if run.stack[field]), layer)
    return short_value(field, run.stack[field])


def _grouper(runs: Sequence[Run], by: str) -> Callable[[Run], tuple[object, str]]:
    """Gives a run's column: what identifies it, and its label."""
    if by == "runs":
        return lambda run: (run.id, str(run.id))
    if by == "variants":
        return lambda run: (run.variant.key, run.variant.describe())
    layers = _GROUPED_LAYERS[by]
    telling = next((layer for layer in layers if len({_name(run, layer) for run in runs}) > 1), None)
    telling = telling or next((layer for layer in layers if runs and _name(runs[0], layer) != "unknown"), layers[0])
    return lambda run: (tuple(run.stack[field] for layer in layers for field in LAYERS[layer]), _name(run, telling))


def columns(runs: Sequence[Run], by: str, states: Mapping[int, bytes]) -> list[Column]:
    """In the order of their first runs."""
    groups: dict[tuple[object, str], list[Run]] = {}
    for run, key in zip(runs, map(_grouper(runs, by), runs), strict=True):
        groups.setdefault(key, []).append(run)
    return [
        Column(label, members, combined([states[run.id] for run in members]) if members[1:] else states[members[0].id])
        for (_, label), members in groups.items()
    ]


def layer_changes(runs: Sequence[Run]) -> dict[str, dict[int, str]]:
    """By layer, where it changed and how. A field that one run does not know is compared across it."""
    known: dict[str, str | None] = {}
    changed: dict[str, dict[int, str]] = {layer: {} for layer in (*LAYERS, "toggles")}
    for n, run in enumerate(runs):
        fields = stack_changes(known, run.stack)
        for layer, names in LAYERS.items():
            if name := next((name for name in names if name in fields), None):
                changed[layer][n] = " → ".join(short_value(name, value) for value in fields[name])
        if n and runs[n - 1].variant.key != run.variant.key:
            changed["toggles"][n] = f"{runs[n - 1].variant.describe()} → {run.variant.describe()}"
        known |= {name: value for name, value in run.stack.items() if value}
    return {layer: places for layer, places in changed.items() if places}


def marks(shown: Sequence[Column]) -> dict[str, dict[int, str]]:
    """For each layer that changes between columns and never within one: its value, at each column where it is new.

    A layer that the columns are labelled with is left out.
    """
    changed = layer_changes([run for column in shown for run in column.runs])
    starts = list(accumulate((len(column.runs) for column in shown[:-1]), initial=0))
    found = {}
    for layer in (*_NAMED_BY, "toggles"):
        places = [n for n, start in enumerate(starts) if start in changed.get(layer, ())]
        if places and len(places) == len(changed[layer]):
            firsts = {n: shown[n].runs[0] for n in (0, *places)}
            found[layer] = {
                n: r.variant.describe() if layer == "toggles" else _name(r, layer) for n, r in firsts.items()
            }
    return {layer: row for layer, row in found.items() if any(shown[n].label != value for n, value in row.items())}


def last_changes(vectors: Sequence[bytes]) -> dict[int, int]:
    """By id, for each case that ever changed: how many runs ago it last did."""
    found: dict[int, int] = {}
    later, marked = b"", 0
    for age, vector in enumerate(reversed(vectors)):
        later = combined([later, vector])
        unsteady = int.from_bytes(later.translate(_UNSTEADY), "little")
        found.update(dict.fromkeys(ids_in((unsteady & ~marked).to_bytes(len(later), "little")), age))
        marked = unsteady
    return found


def ids_in(vector: bytes) -> list[int]:
    return list(compress(count(), vector))


def turns(runs: Sequence[Run], states: Mapping[int, bytes], case_id: int) -> list[tuple[Run, str, Run, str]]:
    """Each time the case changed: the run and state before, and the run and state after."""
    seen = [(run, words(bits)[0]) for run in runs if (bits := bits_at(states[run.id], case_id))]
    return [(*before, *after) for before, after in pairwise(seen) if before[1] != after[1]]
