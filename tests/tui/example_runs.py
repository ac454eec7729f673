"""Made-up runs with one of everything: a toggle and a driver break a case, and a later driver fixes it."""

from dataclasses import replace

from kernel_runs import kernel, using
from stored import accept, add_known, store_run

from optrack.model.findings import Finding, SavedFinding
from optrack.model.known import KnownIssue
from optrack.model.results import Artifact, Attempt, Inputs, Mismatch
from optrack.model.run_options import RunOptions
from optrack.model.text import digest
from optrack.model.timings import Timing
from optrack.store import findings, launches, runs

CASE = "_chunk_cat:float64:7"
TICKET = "https://example.com/issues/1"
SOURCE = """@triton.jit
def kernel(in_ptr0, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    tmp0 = tl.load(in_ptr0 + xindex, xindex < 279)
    tl.store(out_ptr0 + xindex, tmp0, xindex < 279)
"""
LLIR = "define spir_kernel void @kernel(ptr addrspace(1) %in, ptr addrspace(1) %out) {{\n{}{}\n  ret void\n}}\n"
PREAMBLE = "".join(f"  %a{n} = add i32 %index, {n * 16}\n" for n in range(40))
LOADS = {
    False: "  %value = load double, ptr addrspace(1) %in, align 8",
    True: "  %value = call double @PredicatedLoad(ptr addrspace(1) %in, i1 %mask)",
}
ELEMENTS = {
    "name": "output",
    "dtype": "float64",
    "shape": [2, 3, 279],
    "count": 6,
    "total": 1674,
    "examples": [[[0, 0, 275], "0", "4.25"], [[0, 1, 275], "0", "-1.5"]],
    "axes": [
        {"low": 0, "high": 1, "distinct": 2, "step": 1},
        {"low": 0, "high": 2, "distinct": 3, "step": 1},
        {"low": 275, "high": 275, "distinct": 1, "step": 0},
    ],
    "values": ["zero"],
    "map": {"cell": [1, 5], "rows": ["." * 55 + "#"] * 6},
}


def chunk_cat(predicated, wrong, ratio):
    texts = {"source": SOURCE, "llir": LLIR.format(PREAMBLE, LOADS[predicated])}
    recorded = {
        "suite": "opinfo",
        "seconds": 0.4,
        "inputs": Inputs(7, "[Tensor(2, 3, 5), Tensor(2, 3, 274)], dim=2, num_chunks=1"),
        "error_ratio": ratio,
        "artifacts": tuple(Artifact("kernel0", stage, digest(text), text.encode()) for stage, text in texts.items()),
    }
    if not wrong:
        return Attempt(CASE, "pass", **recorded)
    message = "Tensor-likes are not close!\n\nMismatched elements: 6 / 1674 (0.4%)"
    log = f"Traceback (most recent call last):\n  ...\nAssertionError: {message}"
    return Attempt(
        CASE, "fail", "mismatch", message, log, mismatch=Mismatch(6, 1674, 4.25, 1.0), elements=ELEMENTS, **recorded
    )


def outcomes(week):
    ops, dtypes = ("_chunk_cat", "addbmm", "cat", "exp", "lerp", "sort"), ("float16", "float32", "float64", "int32")
    symptoms = {f"{op}:{dtype}:{sample}": "pass" for op in ops for dtype in dtypes for sample in range(8)}
    broken = 3 <= week < 7
    symptoms[CASE] = chunk_cat(week >= 3, broken, 4e4 if broken else 0.02 * week)
    symptoms["exp:float32:0"] = Attempt("", "pass", suite="opinfo", output_hash=week // 3, error_ratio=0.1 * week)
    symptoms["sort:int32:7"] = "skip"
    symptoms["lerp:float32:1"] = "oom" if week < 3 else "pass"
    symptoms["_chunk_cat:float64:5"] = symptoms[CASE]
    if week >= 3:
        symptoms["addbmm:float16:1"] = "mismatch"
    if 3 <= week < 5:
        error = Attempt("", "fail", "compile_error", "ZE_RESULT_ERROR_MODULE_BUILD_FAILURE", suite="opinfo")
        symptoms |= {f"cat:{dtype}:{sample}": error for dtype in dtypes[:2] for sample in range(8)}
    if week == 3:
        symptoms["sort:float32:2"] = ["pass", "timeout"]
    return symptoms


def store_example_runs(db):
    """Eight runs. Between runs 3 and 4 the commit, the driver and a toggle all change."""
    for week in range(8):
        driver = ("1146", "1222", "1300")[(week >= 3) + (week >= 7)]
        stack = {
            "triton_commit": f"{digest(str(week // 2 + (week >= 3))) % 16**8:08x}",
            "agama": driver,
            "driver": None,
            "igc": "2.27.10" if week >= 5 else "2.22.3",
        }
        env = {"TRITON_INTEL_PREDICATED": "1"} if week >= 3 else {}
        store_run(db, outcomes(week), stack, env, label="nightly", started=f"2025-03-{10 + week}T03:00:00Z")
    accept(db, 3)
    add_known(db, KnownIssue("addbmm:float16", TICKET))


def store_findings(db, run_id=4):
    """A pass and a workaround for `CASE`."""
    stacks, diff = (runs.get(db, run_id).stack,), f"@@ -42 +42 @@\n-{LOADS[False]}\n+{LOADS[True]}\n   ret void"
    found = {
        "pass": Finding("DivRemPairsPass", "DivRemPairsPass exposes the failure.", diff=diff),
        "toggle": Finding(
            ["TRITON_INTEL_PREDICATED=0"], "One toggle mends it.", workaround="TRITON_INTEL_PREDICATED=0"
        ),
    }
    for question, finding in found.items():
        findings.save(db, SavedFinding(CASE, question, finding, "mismatch", stacks))


def timing(each, microseconds):
    return Timing([microseconds + n / 10 for n in range(30)], (), each.case, each.name)


def store_timed_runs(db, names):
    """Two runs of these kernels. The first is confirmed to be slower, and the others seem to be."""
    timed = {f"launch/{name}@1": kernel(name) for name in names}
    base, new = (
        store_run(
            db,
            {case: replace(using(each), timing=timing(each, microseconds)) for case, each in timed.items()},
            engine="replay",
            options=RunOptions(timed=True),
        )
        for microseconds in (100, 150)
    )
    case, first = next(iter(timed.items()))
    launches.save_timing(db, new.id, case, timing(first, 150), base.uid)
