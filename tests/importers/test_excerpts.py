"""Failures as people paste them: summary lines with the rest of their messages, and errors with no summary line."""

import pytest
from reports import Imported, opinfo, write

FIGURES = "\nMismatched elements: 6 / 80 (7.5%)\nGreatest absolute difference: 2.0 at index (1,) (up to 0 allowed)\n"
HEADLINE = "Exception: Tensor-likes are not close!"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n'


def command(op):
    return (
        "\nTo execute this test, run the following from the base repo dir:\n"
        "    SLOW=1 PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=4 python test/inductor/test_torchinductor_opinfo.py"
        f" TestInductorOpInfoXPU.test_comprehensive_{op}_xpu_float32\n\nThis message can be suppressed by setting X=0\n"
    )


def read(optrack, text):
    results = Imported(optrack, write("pasted.md", text)).results
    return {case: (r["kind"], r["sample"], r["mismatch"] and r["mismatch"]["count"]) for case, r in results.items()}


REST, EXP = FIGURES + command("exp"), opinfo("exp")


@pytest.mark.parametrize(
    "text",
    [
        f"FAILED [1.2000s] {EXP} - {HEADLINE}\n{REST}",
        f"=== short test summary info ===\nFAILED {EXP} - {HEADLINE}\n{REST}=== 1 failed in 2s ===",
        f"{EXP} - {HEADLINE}\n{REST}",
        f"FAILED {EXP} \u2013 {HEADLINE}\n{REST}",
        f"{EXP} \u2014 {HEADLINE}\n{REST}",
        f"[1.2000s] {EXP} - {HEADLINE}\n{REST}",
        f"FAILED {EXP}\n\n```\n{TRACEBACK}{HEADLINE}\n{REST}```",
        f"FAILED {EXP} - Exce...\nThe log:\n{HEADLINE}\n{REST}",
        f"{HEADLINE}\n{REST}\nFAILED {EXP} - {HEADLINE}",
        f"{EXP} FAILED [ 5%]\n{HEADLINE}\n{REST}",
        f"Since Monday:\n```\n{HEADLINE}\n{REST}```\nIt is not out of memory.",
        f"{TRACEBACK}MemoryError: in the build\n{TRACEBACK}{HEADLINE}\n{REST}",
        "".join(f"E   {line}\n" for line in f"{HEADLINE}\n{REST}".split("\n")),
        f"{TRACEBACK}AssertionError: Tensor-likes are not close!\n{FIGURES}\n"
        f"The above exception was the direct cause\n\n"
        f"{TRACEBACK}Exception: Caused by sample input at index 4: x\n{command('exp')}",
    ],
)
def test_one_failure_in_every_form(optrack, text):
    assert read(optrack, text) == {"exp:float32": ("mismatch", 4, 6)}


def test_each_message_goes_to_its_own_test(optrack):
    text = (
        f"FAILED t.py::test_a - AssertionError: \nArrays are not equal\n{FIGURES}"
        "ERROR t.py::test_b - torch._inductor.exc.InductorError: RuntimeError:\nUR_RESULT_ERROR_DEVICE_LOST\n"
        f"FAILED {EXP} - ValueError: no\n\n{HEADLINE}\n{FIGURES}{command('sin')}"
        f"RuntimeError: CUDA error: out of memory\n{command('cos')}"
        "```\nFAILED t.py::test_c - ValueError: no\n```\nOthers run out of memory."
    )
    assert read(optrack, text) == {
        **{"t.py::test_a": ("mismatch", None, 6), "t.py::test_b": ("driver_error", None, None)},
        **{"exp:float32": ("exception", None, None), "sin:float32": ("mismatch", 4, 6)},
        **{"cos:float32": ("oom", 4, None), "t.py::test_c": ("exception", None, None)},
    }


@pytest.mark.parametrize(
    ("before", "words", "test"),
    [
        ("", "TestX.test_a_xpu", "test/test_x.py::TestX::test_a_xpu"),
        ("", "-k test_a_xpu", "test/test_x.py::test_a_xpu"),
        ("xpu/test_x_xpu.py::TestX::test_a_xpu FAILED\n", "TestX.test_a_xpu", "xpu/test_x_xpu.py::TestX::test_a_xpu"),
        ("test_x.py::TestX::test_a_xpu FAILED\n", "-k test_a_xpu", "test_x.py::TestX::test_a_xpu"),
    ],
)
def test_the_command_names_no_second_test(optrack, before, words, test):
    text = f"{before}RuntimeError: UR error\nTo execute this test, run the following:\n python test/test_x.py {words}"
    assert read(optrack, text) == {test: ("driver_error", None, None)}


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("triton.runtime.errors.OutOfResources: shared memory", "compile_error"),
        ("assert 1 == 2", "exception"),
        ("Asser...", "exception"),
        ("NotImplementedError", "exception"),
        ("subprocess.TimeoutExpired: ocloc", "exception"),
        ("StopIteration", "exception"),
    ],
)
def test_a_summary_line_without_its_first_word(optrack, message, kind):
    assert read(optrack, f"- `t.py::test_a[x - y] - {message}`") == {"t.py::test_a[x - y]": (kind, None, None)}


@pytest.mark.parametrize("text", ["t.py::test_a - works now", "Try:\n    python test/test_x.py TestX.test_a"])
def test_a_mention_is_no_failure(optrack, text):
    assert optrack("import", write("pasted.md", text)).code == 2


def test_the_error_of_an_expected_failure_changes_nothing(optrack):
    imported = Imported(optrack, write("job.log", f"{EXP} XFAIL [ 5%]\n{HEADLINE}\n{REST}"))
    assert imported.outcomes == {"exp:float32": "xfail"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("test_x.py::TestX::test_a PASSED", {"test_x.py::TestX::test_a": "fail flaky"}),
        ("test_x.py::TestX::test_a SKIPPED", {"test_x.py::TestX::test_a": "fail"}),
        (
            "test_y.py::TestX::test_a PASSED",
            {"test_y.py::TestX::test_a": "pass", "test/test_x.py::TestX::test_a": "fail"},
        ),
        (
            "FAILED test_x.py::TestY::test_a - assert 0",
            {"test_x.py::TestY::test_a": "fail", "test/test_x.py::TestX::test_a": "fail"},
        ),
    ],
)
def test_no_other_result_hides_an_error(optrack, line, expected):
    text = f"{line}\nRuntimeError: UR error\nTo execute this test, run:\n python test/test_x.py TestX.test_a"
    assert Imported(optrack, write("pasted.md", text)).outcomes == expected


@pytest.mark.parametrize("item", ["1. {} - {}", "12) FAILED {} - {}", "- [ ] `{}` - {}", "* `FAILED {}` - {}"])
def test_the_items_of_a_list(optrack, item):
    text = item.format("t.py::test_a", "RuntimeError: UR error")
    assert read(optrack, text) == {"t.py::test_a": ("driver_error", None, None)}


PROSE = "This is new. Last week we saw ZE_RESULT_ERROR_DEVICE_LOST instead, but not now."
SUMMARY = "FAILED t.py::test_a - AssertionError: wrong values"
ERROR = f"{TRACEBACK}AssertionError: wrong values"


@pytest.mark.parametrize(
    "text",
    [
        f"{SUMMARY}\n\n{PROSE}",
        f"{SUMMARY}\n{PROSE}",
        f"{SUMMARY}\n\nPreviously: ZE_RESULT_ERROR_DEVICE_LOST",
        f"{SUMMARY}\n\nLast week it was:\n\n    RuntimeError: ZE_RESULT_ERROR_DEVICE_LOST",
        f"{SUMMARY}\n\n{PROSE}\n```\nmake test\n```",
        f"{SUMMARY}\n\n{PROSE}\n\n{SUMMARY}",
        f"=== short test summary info ===\n{SUMMARY}\n\n{PROSE}",
        f"FAILED t.py::test_a\n{ERROR}\n\n{PROSE}",
        f"FAIL: test_a (t)\n{ERROR}\n\n{PROSE}",
        f"```\n___ test_a ___\n{ERROR}\n```\n{PROSE}\n\nFAILED t.py::test_a",
    ],
)
def test_prose_below_a_failure_is_no_part_of_it(optrack, text):
    (result,) = Imported(optrack, write("pasted.md", text)).results.values()
    assert (result["kind"], result["message"]) == ("exception", "AssertionError: wrong values")


def test_figures_below_a_sentence_of_the_message_are_kept(optrack):
    text = f"FAILED {EXP} - {HEADLINE}\nThe second output is wrong.\n{REST}\n{PROSE}"
    assert read(optrack, text) == {"exp:float32": ("mismatch", 4, 6)}


@pytest.mark.parametrize("form", ["```\n{}\n```", "{}\n=== 1 failed in 1s ==="])
def test_a_message_whose_end_is_marked_is_taken_whole(optrack, form):
    text = form.format(f"{SUMMARY}\n\nThe device ran out of memory.")
    assert read(optrack, text) == {"t.py::test_a": ("oom", None, None)}


def test_igcs_own_line_tells_two_of_its_crashes_apart(optrack):
    failed = "FAILED test_a.py::{} - RuntimeError: `ocloc` failed with error code 245\n`ocloc` stderr:\nA remark\n{}\n"
    crashes = {name: f"IGC: Internal Compiler Error: {name}" for name in ("Abort", "Fault")}
    optrack("import", write("before.log", "".join(f"test_a.py::{name} PASSED\n" for name in crashes)))
    optrack("import", write("after.log", "".join(failed.format(*each) for each in crashes.items())))
    headings = [line for line in optrack("flips").out.split("\n") if line.startswith("1 case regressed")]
    assert sorted(line.partition("245: ")[2] for line in headings) == list(crashes.values())


@pytest.mark.parametrize("start", ["[  7%] ", "gw3] [  7%] ", "[gw3]  [7/100]  ", "[gw3] "])
def test_a_line_of_xdist_is_no_part_of_the_message_above_it(optrack, start):
    text = f"FAILED t.py::test_a - ValueError: no\n{start}FAILED t.py::test_b[1]\n{start}PASSED t.py::test_c\n"
    imported = Imported(optrack, write("pasted.md", text))
    assert imported.outcomes == {"t.py::test_a": "fail", "t.py::test_b[1]": "fail", "t.py::test_c": "pass"}
    assert imported.results["t.py::test_a"]["message"] == "ValueError: no"


def test_a_failure_of_ocloc_in_tritons_words(optrack):
    text = "FAILED t.py::test_a - triton.runtime.errors.IntelGPUError: Internal Triton ZEBIN codegen error"
    assert read(optrack, text) == {"t.py::test_a": ("compile_error", None, None)}


INDEX, FILE, NAME = "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=4", "test_torchinductor_opinfo.py", EXP.rpartition("::")[2]


@pytest.mark.parametrize(
    "text",
    [
        f"```\n$ {INDEX} python /ci/{FILE} TestInductorOpInfoXPU.{NAME}\n[...]\n{FIGURES}```\nRuntimeError: UR error",
        f"(env) me@box:~/t$ {INDEX} pytest -v {EXP}\n{TRACEBACK}{HEADLINE}\n{FIGURES}\nIt is not out of memory.",
        f"```\nCommand: cd t && {INDEX} pytest -v {FILE} -k {NAME}\n```\ngives\n```\n{HEADLINE}\n{FIGURES}```",
        f"$ {INDEX} python {FILE} -k {NAME} -v\n{FIGURES}$ python t.py TestX.test_fine\nOK\n$ ls\nValueError: no",
    ],
)
def test_a_command_above_its_error(optrack, text):
    assert read(optrack, text) == {"exp:float32": ("mismatch", 4, 6)}


def test_a_command_whose_runner_says_that_it_passed(optrack):
    text = f"$ pytest -v t.py::test_a\n{TRACEBACK}OSError: a warning\nt.py::test_a PASSED\n"
    assert Imported(optrack, write("pasted.md", text)).outcomes == {"t.py::test_a": "pass"}


def test_a_table_of_failures(optrack):
    text = (
        "FAILED test_a.py::TestA::test_a - Asser...\n=== 1 failed in 2s ===\n"
        "| Category | Class name | Test name | Status | Message | Source |\n| --- | --- | --- | --- | --- | --- |\n"
        "| op_ut | ops.test.test_a.TestA | test_a | failed | AssertionError: Tensor-likes are not equal! | XML |\n"
        "op_ut | ops.test.test_b.TestB | test_b[x] | error | RuntimeError: a | b: UR error | XML\n"
        "| op_ut |  | ops.test.test_c | error | ImportError: no | XML |\n"
        "| op_ut | ops.test.test_b.TestB | test_fine | passed | | XML |\n"
    )
    kinds = {case: kind for case, (kind, *_) in read(optrack, text).items()}
    assert kinds == {
        **{"test_a.py::TestA::test_a": "mismatch", "ops/test/test_b.py::TestB::test_b[x]": "driver_error"},
        "ops/test/test_c.py": "exception",
    }


@pytest.mark.parametrize(
    ("totals", "failure"),
    [("2 failed, 30 passed in 9.1s", "- [ ] FAILED t.py::test_{}"), ("FAILED (failures=2)", "FAIL: test_{} (t.TestA)")],
)
@pytest.mark.parametrize("names", ["ab", "a"])
def test_totals_above_the_list(optrack, totals, failure, names):
    run = Imported(optrack, write("pasted.md", "\n".join([totals, *map(failure.format, names)]))).run
    assert (
        (run["stopped"] or "").endswith("counts 2 failed, and the log names 1") if names == "a" else not run["stopped"]
    )


VERSIONS = """PyTorch version: 2.14.0a0+git75432f2
OS: Ubuntu 24.04.3 LTS (x86_64)
Python version: 3.12.9 (main) [GCC 13.3.0] (64-bit runtime)
Python platform: Linux-6.8.0-51-generic-x86_64-with-glibc2.39
GPU models and configuration: No CUDA
Nvidia driver version: No CUDA
* libze1:\t1.26.2-1201~24.04
* intel-opencl-icd:\t25.44.36015.8-1201~24.04
* [0] _XpuDeviceProperties(name='Intel(R) Arc(TM) B570 Graphics', type='gpu', driver_version='1.13.36015+8')
[pip3] tritonparse==0.1
[pip3] triton-xpu==3.7.1
"""


def stack_of(optrack, *arguments):
    return {name: value for name, value in Imported(optrack, *arguments).run["stack"].items() if value}


def test_collect_env_gives_the_stack(optrack):
    expected = {
        **{"torch": "2.14.0a0+git75432f2", "torch_commit": "75432f2", "triton": "3.7.1", "python": "3.12.9"},
        **{"os": "Ubuntu 24.04.3 LTS", "kernel": "6.8.0-51-generic", "level_zero": "1.26.2-1201~24.04"},
        **{"runtime": "25.44.36015.8-1201~24.04", "agama": "1201", "driver": "1.13.36015+8"},
        **{"device": "xpu", "device_name": "Intel(R) Arc(TM) B570 Graphics"},
    }
    assert stack_of(optrack, write("ticket.md", f"```\nFAILED t.py::test_a\n```\n{VERSIONS}")) == expected
    files = write("a.log", "FAILED t.py::test_b"), write("versions.txt", VERSIONS), write(".env", "TORCH_VERSION=2.14")
    assert stack_of(optrack, *files) == expected | {"torch": "2.14"}


def test_collect_env_says_nothing_where_it_is_in_doubt(optrack):
    text = f"FAILED {opinfo('exp', device='cpu')}\n{VERSIONS}{VERSIONS.replace('3.7.1', '3.6.0')}"
    run = Imported(optrack, write("ticket.md", text)).run
    assert [run["stack"][name] for name in ("python", "triton", "device", "device_name")] == [
        "3.12.9",
        None,
        "cpu",
        None,
    ]
    assert "more than one triton" in run["warnings"][0]
