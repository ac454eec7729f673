"""The samples of PyTorch's op database that a selection holds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from optrack.model.cases import DEFAULT_DTYPES, OpCase, glob_matches, is_glob
from optrack.model.errors import did_you_mean
from optrack.model.pasted import resolve_op
from optrack.model.runs import Run
from optrack.model.selection import Selection, Selector
from optrack.runner.discovery import Discovery, ask_for_list
from optrack.runner.host import Cache, Host
from optrack.store import recording, results, runs
from optrack.store.database import Db

Catalog = Mapping[str, Sequence[str]]
_TESTS_PER_COUNTER = 10

#: What runs when nothing is selected: a few samples of each main kind of kernel.
SMOKE_NAME = "smoke"
_MASKED_LOADS = "_chunk_cat:float64 cat:float32:0-3 constant_pad_nd:float32:3-6 tril:float16:0-3 roll:int32:0-3"
_POINTWISE = (
    "lerp:float32:0-5 mul:float16:0-3 add:float32,int64:0-3 exp:float32,float64 nn_functional_gelu:float32:0-3"
    " where:float16,bool:0-2 pow:float32:0-3 bitwise_left_shift:int32:0-2 clamp:float32:0-2"
)
_REDUCTIONS = (
    "sum:float32,int64:5-9 amax:float16:5-8 argmax:float32:3-6 var_mean:float32:0-3 any:bool:3-5 softmax:float32:0-3"
    " nn_functional_layer_norm:float32:0-2 logsumexp:float64:1-3"
)
_SCANS = "cumsum:float32,int64:0-1 cumprod:float32:0-3 logcumsumexp:float64:0-2 sort:float32:1-3"
_INDEXING = (
    "gather:float32:0-2 index_select:int64:0-2 scatter_add:float32:0-3 index_put:float32:0-1 flip:float32:0-3"
    " nn_functional_embedding:float32:0-2 nn_functional_max_pool2d:float32:0-2 nn_functional_avg_pool2d:float32:0-2"
)
_INTEGER_DIVISION = "floor_divide:int32,int64:0-3 remainder:int64:0-3 div_trunc_rounding:int32:0-3 fmod:int32:0-2"
_MATMUL = "mm:float32,float16:0 bmm:float32 addmm:float32:0-2 matmul:float32:0-5 nn_functional_conv2d:float32:0-1"

_KINDS = (_MASKED_LOADS, _POINTWISE, _REDUCTIONS, _SCANS, _INDEXING, _INTEGER_DIVISION, _MATMUL)
SMOKE = tuple(Selector.parse(text) for kind in _KINDS for text in kind.split())


def _tests(selector: Selector, catalog: Catalog) -> Iterator[tuple[str, str]]:
    ops = [op for op in catalog if glob_matches(selector.op, op)] if is_glob(selector.op) else [selector.op]
    return ((op, dtype) for op in ops for dtype in selector.dtypes or DEFAULT_DTYPES if dtype in catalog.get(op, ()))


def _count_samples(host: Host, cache: Cache, needed: dict[tuple[str, str], int | None]) -> dict[tuple[str, str], int]:
    tests = list(needed)
    slots = min(host.slots, 1 + len(tests) // _TESTS_PER_COUNTER)

    def count(slot: int) -> dict[tuple[str, str], int]:
        counts = {}
        for op, dtype in tests[slot::slots]:
            answer = host.ask(slot, cache, {"do": "count", "op": op, "dtype": dtype, "most": needed[op, dtype]})
            # After a crash, the last note counts the sample that was being made.
            counts[op, dtype] = answer.fields.get("count", 1)
        return counts

    pool = ThreadPoolExecutor(slots)
    try:
        return {test: number for counts in pool.map(count, range(slots)) for test, number in counts.items()}
    finally:
        # After Ctrl-C, the threads end when the host closes.
        pool.shutdown(wait=False)


def _why_missing(selector: Selector, catalog: Catalog, counts: Mapping[tuple[str, str], int]) -> str | None:
    ops = [op for op in catalog if glob_matches(selector.op, op)]
    if not ops:
        return f"This torch has no op {selector.op!r}.{did_you_mean(selector.op.strip('*'), catalog)}"
    tests = list(_tests(selector, catalog))
    if not tests:
        dtypes = sorted({dtype for op in ops for dtype in catalog[op]})
        wanted = ", ".join(selector.dtypes or DEFAULT_DTYPES)
        return f"{selector.op} has no test in {wanted} on this device; it has {', '.join(dtypes) or 'none'}."
    most = max(counts[test] for test in tests)
    # A range may run past the end where it spans tests of different lengths.
    beyond = [high for low, high in selector.samples if low >= most or (high >= most and len(tests) == 1)]
    if beyond:
        name = ":".join(tests[0]) if len(tests) == 1 else selector.op
        return f"{name} has no sample {beyond[0]}; " + (f"its samples are 0-{most - 1}." if most else "it has none.")
    return None


def _is_owed(entry: Selector, resolved: Selector, selection: Selection, catalog: Catalog) -> bool:
    """The smoke set has to serve every torch. A selection with no name is a set that --dtype or --sample filter."""
    if selection.name:
        return selection.selectors != SMOKE
    is_unknown = not any(glob_matches(resolved.op, op) for op in catalog)
    return is_unknown and all(entry.op != built_in.op for built_in in SMOKE)


def find_samples(host: Host, cache: Cache, selection: Selection) -> Discovery:
    catalog: Catalog = ask_for_list(host, cache, "catalog")["ops"]
    selectors = [replace(s, op=resolve_op(s.op, catalog) or s.op) for s in selection.selectors]
    needed: dict[tuple[str, str], int | None] = {}
    for selector in selectors:
        most = max(high for _, high in selector.samples) + 1 if selector.samples else None
        for test in _tests(selector, catalog):
            earlier = needed.get(test, 0)
            needed[test] = None if most is None or earlier is None else max(most, earlier)
    counts = _count_samples(host, cache, needed)
    cases = (
        str(OpCase(*test, sample))
        for selector in selectors
        for test in _tests(selector, catalog)
        for sample in range(counts[test])
        if selector.wants_sample(sample)
    )
    missing, gaps = [], {}
    for entry, selector in zip(selection.selectors, selectors, strict=True):
        if reason := _why_missing(selector, catalog, counts):
            missing.append(reason)
            most = max((counts[test] for test in _tests(selector, catalog)), default=0)
            if not any(map(selector.wants_sample, range(most))) and _is_owed(entry, selector, selection, catalog):
                gaps[str(entry)] = reason
    found = replace(selection, selectors=tuple(selectors))
    return Discovery(found, list(dict.fromkeys(cases)), missing=missing, gaps=gaps)


def settle_unexpected_passes(db: Db, run: Run) -> None:
    """Expected failures are per test: only when every sample of such a test passes is the pass unexpected."""
    if passed := [result.case for result in results.expected_to_fail(db, run.id) if result.clean_pass]:
        passes, sizes = Counter(case.test for case in passed), Counter(case.test for case in runs.found(db, run.id))
        whole = {test for test, count in passes.items() if count == sizes[test] and run.selection.covers(test)}
        recording.mark_unexpected_passes(db, run.id, [case for case in passed if case.test in whole])
