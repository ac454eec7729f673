"""Leaves out each optional MLIR pass of a stock Triton in turn."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from optrack.diagnose.bisection.gauges import cases_of
from optrack.diagnose.bisection.one_by_one import Effects
from optrack.diagnose.bisection.search import Search
from optrack.diagnose.bisection.step import Step
from optrack.kernels.triton_input import stored_input
from optrack.model.findings import Finding
from optrack.model.text import listing, plural
from optrack.model.variant import Variant
from optrack.runner.llvm import Triton
from optrack.runner.target import Target
from optrack.store import interned, kernels
from optrack.store.database import open_for_reading

#: As worker/mlir_passes.py reads them.
WITHOUT, _NOTES = "OPTRACK_WITHOUT_PASSES", "OPTRACK_MLIR_INPUTS"
_WITH_ALL = "with every MLIR pass"


def _through_triton(search: Search, failing: Step) -> Target | None:
    """The case, with its kernels made again from as early a stage as there is."""
    target = search.target
    if not target.traits.from_stored or target.stage in ("source", "ttir"):
        return target
    if target.traits.subject == "launch":
        return replace(target, stage="ttir", tool=None)
    with open_for_reading(search.db_path) as db:
        built = [kernel for result in cases_of(db, failing.run) for kernel in kernels.of_result(db, result)]
        texts = [stored_input(kernel, partial(interned.text, db)).texts for kernel in built]
    stage = next((stage for stage in ("source", "ttir") if texts and all(stage in each for each in texts)), None)
    return replace(target, stage=stage) if stage else None


def leave_out_each(search: Search, failing: Step, triton: Triton, folder: Path) -> Finding:
    if (target := _through_triton(search, failing)) is None:
        return Finding(None, "Triton's MLIR passes were not tried, since the kernel's .ttir is not at hand.")
    folder.mkdir()
    # A search that is resumed needs its notes again.
    search.state["steps"].pop(_WITH_ALL, None)
    plain = search.measure(_WITH_ALL, target.under(Variant({_NOTES: str(folder)})))
    if plain.state != failing.state or search.differ(failing, plain):
        fate = ": ".join(filter(None, [search.gauge.describe(plain), plain.note]))
        return Finding(None, f"Triton's MLIR passes were not tried, since from Triton IR the case differs ({fate}).")
    names: dict[str, None] = {}
    for notes in sorted(folder.glob("*/metadata.json")):
        names |= dict.fromkeys(
            triton.optional_passes(next(notes.parent.glob("kernel.*")), json.loads(notes.read_bytes()))
        )
    effects = Effects(search, plain, {f"Leaving out {name}": target.under(Variant({WITHOUT: name})) for name in names})
    # Other bits are neither better nor worse.
    if not any(ends.worsening <= 0 for ends in effects.found.values()):
        tried = f" ({listing(list(names), 12)})" * bool(names)
        count = plural(len(names), "optional MLIR pass", "optional MLIR passes")
        return Finding(None, f"It does not help to leave out any of the {count} that change its kernels{tried}.")
    name = effects.best.removeprefix("Leaving out ")
    caveat = "The pass need not be at fault, since later stages get other code without it."
    workaround = f"{WITHOUT}={name}" if effects.works_around else None
    return Finding(name, f"Among Triton's MLIR passes: {effects.sentence} {caveat}", workaround=workaround)
