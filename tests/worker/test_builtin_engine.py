"""The built-in engine on real torch. Each process costs seconds, so each test asks much of its runs."""

import pytest
from real import QUICK, compiler_wrapper, outcomes_of, results_of, write

pytestmark = pytest.mark.torch

TOGGLE = "TORCHINDUCTOR_EMULATE_PRECISION_CASTS"


def test_the_main_job_gives_the_known_answers(optrack):
    first = optrack("run", "lerp:float16", "addbmm:float16", "chunk_cat:float64:7", "-j", 1, "--json")
    assert first.code == 1
    assert "--device auto chose" in first.err and "FAIL addbmm:float16:1" in first.err
    found = results_of(optrack)
    assert [case for case, result in found.items() if result["outcome"] != "pass"] == [
        "addbmm:float16:1",
        "addbmm:float16:4",
    ]
    assert len(found) == 14 + 6 + 1
    wrong = found["addbmm:float16:1"]
    assert (wrong["kind"], wrong["mismatch"]["count"], wrong["mismatch"]["total"]) == ("mismatch", 1, 50)
    assert wrong["mismatch"]["max_abs"] == 0.01904296875 and "at index (3, 3)" in wrong["message"]
    assert wrong["error_ratio"] > 1 >= found["addbmm:float16:0"]["error_ratio"] > 0
    assert found["lerp:float16:0"]["inputs"] == "float16[5, 5], float16[5, 5], 0.4"
    assert all(result["inputs_hash"] and result["output_hash"] and result["seconds"] for result in found.values())

    assert optrack("run", "--op", "lerp", "--dtype", "float16", "--env", f"{TOGGLE}=1", "-j", 1).code == 1
    flips = optrack("flips", "--json")
    assert flips.code == 1
    assert flips.json["changed"] == {f"env.{TOGGLE}": [None, "1"]}
    assert [(flip["case"], flip["change"], flip["first_diff"]) for flip in flips.json["flips"]] == [
        (f"lerp:float16:{sample}", "regressed", "source") for sample in (0, 1, 2, 3, 6, 7, 8)
    ]
    assert flips.json["not_compared"] == 7
    figures = results_of(optrack)["lerp:float16:0"]["mismatch"]
    assert (figures["count"], figures["total"], figures["max_abs"]) == (4, 25, 0.001953125)
    assert "the compiled result is the one that is off: rounding" in optrack("explain", 1, 2, "lerp:float16:0").out


@pytest.mark.own_header
def test_awkward_ops_pass_and_hash_alike_in_any_order_and_place(optrack, tmp_path, monkeypatch):
    random = ["rand_like:float32:0", "nn_functional_dropout:float32:2", "empty_like:float32:0"]
    steady = [
        *("nonzero:float32:4", "sort:int32:1", "as_strided_partial_views:float32:0"),
        # The first writes to its running statistics; the last two share one kernel.
        *("nn_functional_batch_norm:float32:0-1", "exp:float32:0", "add:float32:1", "add:float32:9"),
    ]
    assert optrack("run", *random, *steady, *QUICK, "-j", 1).code == 0
    assert set(outcomes_of(optrack).values()) == {"pass"}
    assert [case for case, result in results_of(optrack).items() if not result["output_hash"]] == sorted(random)

    # So few cases compile without the precompiled header, and here also under another path.
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "elsewhere"))
    again = ["add:float32:9", "nn_functional_batch_norm:float32:1"]
    assert optrack("run", *again, *QUICK, "-j", 1).code == 0
    for case in again:
        before, after = (optrack("show", run, case, "--json").json["results"][0] for run in (1, 2))
        assert {kernel["stage"] for kernel in after["kernels"]} == {"source", "binary"}
        for name in ("kernels", "inputs_hash", "output_hash", "reference_hash"):
            assert before[name] == after[name]
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_injected_bugs_get_their_kinds(optrack):
    matrix = "cpp.inject_relu_bug_TESTING_ONLY=accuracy,compile_error"
    reply = optrack("run", "nn_functional_relu:float32:1", "--matrix", matrix, *QUICK)
    assert reply.code == 1
    assert "1 case differs between the 2 runs" in reply.out
    assert [results_of(optrack, run)["nn_functional_relu:float32:1"]["kind"] for run in (1, 2)] == [
        "mismatch",
        "compile_error",
    ]
    assert (
        "5 of 5 elements of the float32 output (5,) are wrong" in optrack("show", 1, "nn_functional_relu:float32:1").out
    )


def test_a_kernel_that_segfaults_is_charged_alone_and_keeps_its_source(optrack):
    wrapper = compiler_wrapper(
        "bad-g++", r"""sed -i 's/out_ptr2\[[^]]*279L[^]]*\] =/*(volatile double*)0 =/' "$source" """
    )
    assert optrack("run", "_chunk_cat:float64:7", "exp:float64:0", *QUICK, "--env", f"CXX={wrapper}", "-j", 1).code == 1
    assert outcomes_of(optrack) == {"_chunk_cat:float64:7": "crash", "exp:float64:0": "pass"}
    crashed = optrack("show", 1, "_chunk_cat:float64:7", "--json").json["results"][0]
    assert "SIGSEGV" in crashed["message"] and "in call" in crashed["log"] and crashed["inputs_hash"]
    assert {kernel["stage"] for kernel in crashed["kernels"]} == {"source", "binary"}


def test_what_is_not_there_is_named_and_nothing_is_written(optrack, tmp_path):
    reply = optrack("run", "lerpp", "_chunk_cat:float64:99", "bitwise_and:float32")
    assert reply.code == 2
    assert "no op 'lerpp'. Did you mean lerp" in reply.err
    assert "_chunk_cat:float64 has no sample 99; its samples are 0-7" in reply.err
    assert "bitwise_and has no test in float32" in reply.err
    assert not (tmp_path / "results.db").exists()


def test_a_mistyped_config_is_refused(optrack, tmp_path):
    reply = optrack("run", "exp:float32:0", "--config", "cpp.simdlenn=1")
    assert (reply.code, "Did you mean cpp.simdlen" in reply.err, (tmp_path / "results.db").exists()) == (2, True, False)


def test_pasted_names_and_a_saved_set_that_this_torch_partly_lacks(optrack):
    write("optrack.toml", '[sets]\nmine = ["gone_op", "T:int32", "t:int32:0"]')
    line = "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=7 python test/inductor/test_torchinductor_opinfo.py"
    pasted = f"{line} TestInductorOpInfoXPU.test_comprehensive__chunk_cat_xpu_float64"
    listed = optrack("list", pasted, "nn.functional.gelu:float16:2", "--set", "mine", "--json").json
    assert listed["cases"] == [
        "_chunk_cat:float64:7",
        "nn_functional_gelu:float16:2",
        "T:int32:0",
        "T:int32:1",
        "t:int32:0",
    ]
    assert len(listed["missing"]) == 1 and "gone_op" in listed["missing"][0]


def test_the_smoke_set_is_all_there(optrack):
    listed = optrack("list", "--json").json
    assert listed["missing"] == [] and "_chunk_cat:float64:7" in listed["cases"]


def test_a_missing_compiler_says_what_to_install(optrack):
    for command in ("run", "doctor"):
        reply = optrack(command, "--device", "cpu", "--env", "CXX=/no/such/g++")
        assert reply.code == 2 and "apt install g++" in reply.err + reply.out
