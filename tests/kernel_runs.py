"""Stores runs that have kernel statistics. The figures are those of IGC 1.0.12504 and 2.40 on the sample kernels."""

from stored import attempt, store_run

from optrack.model.kernels import Kernel, Stats
from optrack.model.results import Artifact
from optrack.model.text import digest

OLD_IGC, NEW_IGC = {"igc": "1.0.12504"}, {"igc": "2.40"}


def kernel(name, code=1_000, source="", stage="spv", first_try=None, **figures):
    """With `code=None`, it has no binary."""
    stats = None if code is None else Stats(code, **{"registers": 128, "simd": 16, "spills": False, **figures})
    return Kernel(name, stage, digest(name + source), stats=stats, first_try=first_try)


def using(*kernels, way="pass"):
    artifacts = tuple(Artifact(each.name, each.stage, each.input_hash) for each in kernels)
    return attempt("", way, artifacts=artifacts, kernels=kernels)


def recompiled(db, kernels, stack=NEW_IGC, **fields):
    outcomes = {each.case: using(each, way="pass" if each.stats else "compile_error") for each in kernels}
    return store_run(db, outcomes, stack, engine="recompile", **fields)


def an_upgrade(db):
    """Two runs with a kernel of each change."""
    old = [
        kernel("add", 3_712),
        kernel("softmax", 5_952),
        kernel("matmul", 37_376, spills=True, spill_estimate=251),
        kernel("scan", 31_936, spills=True, spill_estimate=190),
        kernel("copy"),
        kernel("fill", 900),
        kernel("gone"),
        kernel("mended", None),
    ]
    spilled = Stats(36_800, 128, 3_584, 16, spills=True)
    new = [
        kernel("add", 4_032, spill_bytes=0),
        kernel("softmax", 7_808, spill_bytes=0),
        kernel("matmul", 44_288, spills=True, spill_bytes=3_328, spill_estimate=52),
        kernel("scan", 30_000, registers=256, spill_bytes=0, first_try=spilled),
        kernel("copy"),
        kernel("fill", 800),
        kernel("gone", None),
        kernel("mended"),
    ]
    return recompiled(db, old, OLD_IGC), recompiled(db, new, NEW_IGC)
