import shutil
import subprocess

import pytest
from real import tool
from stored import attempt, store_run

from optrack.compare import stages
from optrack.compare.explain import explain
from optrack.kernels import ir
from optrack.kernels.hashing import normalize
from optrack.model.results import Artifact, Inputs
from optrack.model.text import digest
from optrack.present import elements
from optrack.store import results

CASE = "_chunk_cat:float64:7"
PIPELINE = ("source", "ttir", "ttgir", "llir", "spv", "binary")
MODULE = """
OpCapability Addresses
OpCapability Kernel
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %main "k"
%file = OpString "{path}"
%void = OpTypeVoid
%uint = OpTypeInt 32 0
%five = OpConstant %uint 5
%six = OpConstant %uint 6
%type = OpTypeFunction %void
%main = OpFunction %void None %type
%entry = OpLabel
OpLine %file 1 1
{extra}
%a = OpIAdd %uint %five %{operand}
%b = OpIMul %uint %a %a
%c = OpISub %uint %b %a
OpReturn
OpFunctionEnd
"""


def ran(symptom="pass", changed_from=None, recorded=PIPELINE, **fields):
    later = PIPELINE[PIPELINE.index(changed_from) :] if changed_from else ()
    artifacts = tuple(Artifact("k", stage, digest(stage + str(stage in later))) for stage in recorded)
    return attempt("", symptom, **{"artifacts": artifacts, "inputs": Inputs(1, "x"), "reference_hash": 1, **fields})


def made_of(stage, content, symptom="pass"):
    return {CASE: attempt("", symptom, artifacts=(Artifact("k", stage, digest(normalize(stage, content)), content),))}


def changes(lines):
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.mark.parametrize(
    ("after", "first_diff"),
    [
        *((ran("mismatch", stage), stage) for stage in PIPELINE),
        (ran("mismatch", "source", inputs=Inputs(2, "y")), "inputs"),
        (ran("mismatch", reference_hash=2), "reference"),
        (ran("mismatch"), "none"),
        (ran("mismatch", recorded=PIPELINE[:-1]), None),
        (ran("mismatch", "binary", recorded=("source", "binary")), None),
        (ran("crash", "ttir", recorded=PIPELINE[:2]), "ttir"),
        (ran("mismatch", artifacts=None), None),
    ],
)
def test_first_diff(optrack, db, after, first_diff):
    store_run(db, {CASE: ran()}), store_run(db, {CASE: after})
    assert optrack("flips", "--json").json["flips"][0]["first_diff"] == first_diff
    assert optrack("explain", 1, 2, CASE, "--json").json["first_diff"] == first_diff


@pytest.mark.parametrize("backward_kernel", ["k", "k_backward"])
@pytest.mark.parametrize(
    ("after", "first_diff"),
    [
        (ran("mismatch", "binary"), "binary"),
        (ran("crash", "llir"), "llir"),
        (ran("mismatch"), "none"),
        (ran("compile_error"), None),
    ],
)
def test_a_backward_graph_that_a_failure_never_came_to_is_no_difference(db, after, first_diff, backward_kernel):
    backward = [Artifact(backward_kernel, stage, digest(f"backward {stage}")) for stage in PIPELINE[1:]]
    whole = ran(artifacts=(*ran().artifacts, Artifact("graph1", "source", 1), *backward))
    good, bad = store_run(db, {CASE: whole}), store_run(db, {CASE: after})
    assert explain(db, good, bad, CASE).first_diff == explain(db, bad, good, CASE).first_diff == first_diff
    assert not explain(db, good, bad, CASE, "source").diff
    # A pass that has one graph fewer did generate other code.
    assert explain(db, good, store_run(db, {CASE: ran()}), CASE).first_diff == "source"


def test_the_sentence_and_how_far_the_change_reaches(db):
    base = store_run(db, {CASE: ran(), "a:bool:0": ran(), "b:bool:0": ran()}, stack={"igc": "2.24"})
    outcomes = {CASE: ran("mismatch", "binary"), "a:bool:0": ran("pass", "binary"), "b:bool:0": ran()}
    found = explain(db, base, store_run(db, outcomes, stack={"igc": "2.27"}), CASE)
    assert found.sentence == "Same SPIR-V, other binary: IGC changed from 2.24 to 2.27."
    assert found.reach == "1 of 2 passing cases differ at that stage too."
    assert "kept only this stage's hash" in found.diff[-1]


def test_a_toggle_without_effect(db):
    base, new = (store_run(db, {CASE: ran(output_hash=1)}, env=env) for env in ({}, {"TRITON_X": "1"}))
    assert "no effect from toggle TRITON_X: unset → 1" in explain(db, base, new, CASE).sentence


def test_hashes_of_other_rules_are_not_compared(db):
    base = store_run(db, {CASE: ran()})
    db.execute("UPDATE kernel_sets SET rules = 0")
    found = explain(db, base, store_run(db, {CASE: ran("mismatch", "llir")}), CASE)
    assert (found.first_diff, found.diff) == (None, [])
    assert "different rules" in found.sentence


def test_kernels_that_compile_differently_from_the_same_input(db):
    run = store_run(db, {CASE: [ran(), ran("pass", "binary")], "a:bool:0": [ran(), ran()]})
    assert stages.unsteady_kernels(db, run) == {CASE: "binary"}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("%1 = load %0|%2 = fence|%3 = add %1, %0|%4 = mul %3, %1|ret %4", ["+%2 = fence"]),
        ("%1 = load %0|%2 = add %1, %0|%3 = mul %2, %2|ret %3", ["-%3 = mul %2, %1", "+%3 = mul %2, %2"]),
        (
            "%1 = load %0|%2 = fence|%3 = add %1, %0|%4 = mul %3, %3|ret %4",
            ["+%2 = fence", "-%3 = mul %2, %1", "+%4 = mul %3, %3"],
        ),
    ],
)
def test_a_diff_hides_renumbering_but_not_another_operand(after, expected):
    before = "%1 = load %0|%2 = add %1, %0|%3 = mul %2, %1|ret %3"
    assert changes(ir.unified_diff("llir", before.replace("|", "\n"), after.replace("|", "\n"))) == expected


def assembled(path="/tmp/a.py", extra="", operand="five"):
    text = MODULE.format(path=path, extra=extra, operand=operand).encode()
    command = [tool("spirv-as"), "--target-env", "spv1.0", "-o", "-", "-"]
    return subprocess.run(command, input=text, capture_output=True, check=True).stdout


@pytest.mark.tools
def test_spirv_is_disassembled_diffed_and_validated(optrack, db):
    """On a module of its own, since the validator accepts none of Triton's."""
    assert normalize("spv", assembled()) == normalize("spv", assembled("/other/folder/b.py"))
    store_run(db, made_of("spv", assembled()))
    store_run(db, made_of("spv", assembled("/b.py", "%new = OpNot %uint %six", "six"), "mismatch"))
    found = optrack("explain", 1, 2, CASE, "--json").json
    assert changes(found["diff"]) == [
        "-%9 = OpIAdd %uint %uint_5 %uint_5",
        "+%9 = OpNot %uint %uint_6",
        "+%10 = OpIAdd %uint %uint_5 %uint_6",
    ]
    assert found["spirv_validation"] == {"k": "valid"}


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("objdump")), reason="needs g++ and binutils")
def test_a_real_object_is_disassembled(db, tmp_path):
    for number in (279, 280):
        source = f"long kernel(long x) {{ return x + {number}; }}".encode()
        subprocess.run(["g++", "-xc++", "-O1", "-shared", "-o", "k.so", "-"], input=source, check=True)
        run = store_run(db, made_of("binary", (tmp_path / "k.so").read_bytes()))
    old, new = (ir.readable(stages.artifacts_of(db, results.one(db, n, CASE))[0]) for n in (1, run.id))
    removed, added = changes(ir.unified_diff("binary", old, new))
    assert "0x117" in removed and "0x118" in added


def wrong(shape, count, *axes, values=(), **more):
    axes = [dict(zip(("low", "high", "distinct", "step", "period"), axis, strict=False)) for axis in axes]
    record = {"name": "output", "dtype": "float64", "shape": shape, "count": count, "total": 1674, "axes": axes}
    return {**record, "values": values, "examples": [[[0, 1], "0", "2"]], **more}


@pytest.mark.parametrize(
    ("record", "pattern"),
    [
        (wrong([2, 3, 279], 6, (0, 1, 2, 1), (0, 2, 3, 1), (5, 5, 1, 1)), ["all 6 have last index 5"]),
        (wrong([2, 64], 8, (0, 1, 2, 1), (3, 51, 4, 16), values=["zero"]), ["every 16th column, from 3", "all zero"]),
        (wrong([2, 64], 16, (0, 1, 2, 1), (0, 49, 8, 1, 16)), ["the wrong columns repeat every 16"]),
        (wrong([9, 2], 6, (4, 6, 3, 1), (0, 1, 2, 1)), ["all have dimension 0 at index 4 to 6"]),
        (wrong([2, 2], 1, (0, 0, 1, 1), (1, 1, 1, 1)), ["at (0, 1)"]),
        (wrong([1674], 1674, (0, 1673, 1674, 1), values=["nan", "constant"]), ["all NaN"]),
    ],
)
def test_the_pattern_of_wrong_elements(record, pattern):
    assert elements.describe(record)[1:] == pattern


@pytest.mark.parametrize(
    ("compiled", "eager", "words"),
    [
        (1e9, 1, "the compiled result is the one that is off: a wrong answer"),
        (0.5, 8, "eager is the one that is off: rounding"),
        (3, 4, "about equally far off: rounding"),
    ],
)
def test_which_side_is_off(compiled, eager, words):
    figures = {"floating": True, "compiled_ulps": compiled, "eager_ulps": eager, "compiled_error": 1, "eager_error": 1}
    assert words in elements.blame({"float64": figures})


def test_explain_draws_the_map_and_refuses_a_case_that_one_run_lacks(optrack, db):
    record = wrong([2, 2], 1, (0, 0, 1, 1), (1, 1, 1, 1), map={"cell": [1, 1], "rows": [".#", ".."]})
    store_run(db, {CASE: ran()}), store_run(db, {CASE: ran("mismatch", message="m", elements=record)})
    assert "(0, 1): 0 instead of 2\n\n  0 .#\n  1 ..\n" in optrack("explain", 1, 2, "chunk_cat:float64:7").out
    store_run(db, {"a:bool:0": "pass"})
    assert "has no result in run 3" in optrack("explain", 1, 3, CASE).err


def test_a_kernel_that_was_not_built_is_not_paired_with_another():
    lost, old, new = Artifact("gather", "binary", 1), Artifact("zeros", "binary", 2), Artifact("zeros", "binary", 3)
    assert ir.differing_pairs([lost, old], [new], "binary") == [(old, new), (lost, None)]
