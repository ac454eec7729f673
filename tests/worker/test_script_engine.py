import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from real import QUICK, fetched, outcomes_of, results_of, start, suite, wait_until, without_optrack, write

from optrack import Database, Options

pytestmark = pytest.mark.workers

CASE = "model.py::main"
STAGES = {"ttir", "ttgir", "llir", "ptx", "binary"}
KERNEL = """
    import triton, triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def double(x):
        at = x + tl.arange(0, 64)
        tl.store(at, tl.load(at) * 2)

    triton.compile(triton.compiler.ASTSource(double, {"x": "*fp32"}), target=GPUTarget("cuda", 90, 32))
"""


def script(source, folder="work"):
    write(f"{folder}/model.py", source)
    return ("--device", "cpu", "--script", f"{folder}/model.py")


def result_of(optrack, run="latest"):
    return results_of(optrack, run)[CASE]


def stages(optrack, case=CASE):
    kernels = str(optrack("show", "latest", case, "--json").json["results"][0]["kernels"])
    return {stage for stage in ("source", *STAGES) if f"'{stage}'" in kernels}


def real_triton():
    return ("--env", f"PYTHONPATH={fetched('triton-nvidia')}")


def test_the_program_sees_what_python_would_give_it(optrack):
    write("work/base64.py", "VALUE = 7")
    arguments = script("""
        import gc, json, multiprocessing, os, sys
        import base64 as helper

        def square(number: int):
            return number * number

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                squares = pool.map(square, [helper.VALUE])
            seen = [sys.argv, sys.path, os.getcwd(), __file__, __spec__, __package__, sorted(globals()), squares]
            seen += [gc.isenabled(), str(square.__annotations__), sys.modules["__main__"].square is square]
            with open("seen.json", "w") as file:
                json.dump([*seen, sorted({"torch", "triton"} & set(sys.modules))], file)
    """)
    given = ["--help", "two words", "--", ""]
    assert optrack("run", *arguments, "--", *given).code == 0
    seen = json.loads(Path("seen.json").read_text())
    subprocess.run([sys.executable, Path("work/model.py").absolute(), *given], check=True)
    assert seen == json.loads(Path("seen.json").read_text()) and [49] in seen


@pytest.mark.parametrize(
    ("source", "outcome", "words"),
    [
        ("sys.exit()", "pass", ""),
        ("sys.exit(3)", "fail", "exited with status 3"),
        ("sys.exit('loss is NaN')", "fail", "loss is NaN"),
        ("import no_such_module", "fail", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("def (", "fail", "SyntaxError"),
        ("sys.excepthook = None; 1 / 0", "fail", "ZeroDivisionError"),
        ("os._exit(0)", "pass", ""),
        ("os._exit(1)", "fail", "exited with status 1"),
        ("os.closerange(3, 100); sys.exit(4)", "fail", "exited with status 4"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crash", "SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash", "SIGKILL"),
        ("os.kill(os.getpid(), signal.SIGUSR1)", "crash", "SIGUSR1"),
        ("raise KeyboardInterrupt", "crash", "SIGINT"),
        ("atexit.register(os._exit, 5)", "fail", "exited with status 5"),
        ("atexit.register(os.abort)", "crash", "SIGABRT"),
        ("atexit.register(lambda: 1 / 0)", "pass", ""),
        ("threading.Timer(0.1, os._exit, [6]).start()", "fail", "exited with status 6"),
    ],
)
def test_each_ending_gets_the_shells_verdict(optrack, source, outcome, words):
    reply = optrack("run", *script(f"import atexit, os, signal, sys, threading\n{source}"))
    status = subprocess.run([sys.executable, "work/model.py"], capture_output=True).returncode
    assert outcome == ("pass" if status == 0 else "fail" if status > 0 else "crash")
    assert outcomes_of(optrack) == {CASE: outcome} and reply.code == (outcome != "pass")
    assert words in (result_of(optrack)["message"] or "")


def test_a_hang_shows_where_the_program_stood(optrack):
    arguments = script("import time\ndef stuck(): time.sleep(600)\nstuck()")
    assert optrack("run", *arguments, "--timeout", 3).code == 1
    assert outcomes_of(optrack) == {CASE: "timeout"} and "in stuck" in optrack("show", 1, CASE).out


def test_a_process_left_behind_does_not_hold_up_the_verdict(optrack):
    assert optrack("run", *script("import os, time\nif not os.fork(): time.sleep(600)"), "--timeout", 60).code == 0


def test_every_attempt_is_a_new_process_on_empty_caches(optrack):
    arguments = script("""
        import os
        os.mkdir(os.environ["TRITON_CACHE_DIR"] + "/kernel")
        print(os.getpid(), file=open("pids", "a"))
    """)
    assert optrack("run", *arguments, "--repeat", 3).code == 0
    assert len(set(Path("pids").read_text().split())) == 3


@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)", "os._exit(0)"])
def test_a_late_fault_of_the_gpu_is_the_programs(optrack, ending):
    write("stand_in/torch/version.py", "__version__, cuda, hip = '2.13.0', '12.8', None")
    write(
        "stand_in/torch/__init__.py",
        """
        from types import SimpleNamespace
        from . import version

        def synchronize():
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

        def arange(*args, **kwargs):
            synchronize()

        cuda = SimpleNamespace(
            device_count=lambda: 1,
            get_device_properties=lambda index: SimpleNamespace(name="Stand-in", major=9, minor=0),
            get_device_capability=lambda index: (9, 0),
            is_initialized=lambda: True,
            synchronize=synchronize,
        )
        """,
    )
    write("work/model.py", f"import os, sys, torch\n{ending}")
    path = f"PYTHONPATH={Path('stand_in').absolute()}"
    assert optrack("run", "--script", "work/model.py", "--device", "cuda", "--env", path).code == 1
    assert result_of(optrack)["kind"] == "driver_error" and "illegal memory access" in result_of(optrack)["message"]


@pytest.mark.torch
def test_a_compiled_model_has_its_kernels_its_config_and_its_mismatch(optrack):
    write(
        "model.py",
        """
        import sys, torch
        assert "torch._inductor.config" not in sys.modules
        got = torch.compile(lambda x: x * 2 + 1)(torch.arange(8.0))
        assert torch._inductor.config.cpp.min_chunk_size == 77
        assert type(torch.__loader__) is type(torch.__spec__.loader) is type(__loader__)
        torch.testing.assert_close(got, torch.tensor([1.0, 3, 5, 7, 9, 11, 13, 17]))
        """,
    )
    config = ("--config", "cpp.min_chunk_size=77", "--config", "cpp_cache_precompile_headers=false")
    reply = optrack("run", *QUICK, "--script", "model.py", *config, "--json")
    result, shown = result_of(optrack), optrack("show", 1, CASE).out
    assert reply.code == 1 and result["kind"] == "mismatch", shown
    assert (result["mismatch"]["count"], result["mismatch"]["total"], result["mismatch"]["max_abs"]) == (1, 8, 2)
    assert 'model.py", line 6, in <module>' in shown and "engines/script.py" not in shown
    assert stages(optrack) == {"source", "binary"} and not reply.json["runs"][0]["warnings"]


@pytest.mark.tools
def test_a_real_tritons_kernel_is_recorded_though_the_program_crashes(optrack):
    before = "\n    import os, sys\n    assert 'triton' not in sys.modules"
    optrack("run", *script(f"{before}{KERNEL}    os.abort()"), *real_triton())
    assert outcomes_of(optrack) == {CASE: "crash"} and stages(optrack) == STAGES


@pytest.mark.tools
def test_a_pytest_test_may_import_triton_itself(optrack):
    write("suite/kernel.py", KERNEL)
    assert optrack("run", *suite("def test_late(): import kernel"), *real_triton()).code == 0
    assert stages(optrack, "test_it.py::test_late") == STAGES


def test_a_toggle_is_checked_bisected_bundled_and_rerun(optrack):
    arguments = script("""
        import os, sys
        print("given", sys.argv[1:])
        assert not os.environ.get("BUG"), "wrong"
    """)
    rest = ("--", "--steps", "1 0")
    assert optrack("list", *arguments).out.split()[0] == CASE
    optrack("check", *arguments, "--accept", *rest)
    checked = optrack("check", *arguments, "--baseline", 1, "--env", "BUG=1", "--json", *rest)
    assert checked.code == 1 and [(flip["case"], flip["change"]) for flip in checked.json["flips"]] == [
        (CASE, "regressed")
    ]
    assert "given ['--steps', '1 0']" in without_optrack(optrack, CASE)
    optrack("bundle", 2, CASE, "-o", "ticket")
    command = next(line for line in Path("ticket/ticket.md").read_text().splitlines() if line.startswith("optrack run"))
    again = subprocess.run(f"{sys.executable} -m {command}", shell=True, capture_output=True, text=True)
    assert again.returncode == 1 and "AssertionError: wrong" in again.stdout
    found = optrack("bisect", CASE, *arguments, "--toggle", "A=1", "--toggle", "BUG=1", "--repeat", 1, "--json", *rest)
    assert found.json["culprit"] == ["BUG=1"]


def test_an_interrupted_run_resumes_with_its_arguments_and_folder(optrack, monkeypatch, tmp_path):
    arguments = script("""
        import os, sys, time
        if not os.path.exists(sys.argv[1]):
            open(sys.argv[1], "w").close()
            time.sleep(600)
    """)
    process = start("run", *arguments, "--", "started")
    wait_until(Path("started").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    monkeypatch.chdir(tmp_path / "work")
    assert optrack("run", "--resume", 1).code == 0 and outcomes_of(optrack, 1) == {CASE: "pass"}


def test_the_suite_field_follows_the_file_and_a_namesake_has_its_own_baseline(optrack):
    def suite_of(source):
        script(source)
        with Database(os.environ["OPTRACK_DB"]) as db:
            db.run(Options(script=Path("work/model.py"), device="cpu"))
        return optrack("show", "--json").json["run"]["stack"]["suite"]

    assert None is not suite_of("a = 1") == suite_of("a = 1") != suite_of("a = 22")
    optrack("baseline", "accept", "latest")
    assert optrack("check", *script("a = 22")).code == 0
    assert optrack("check", *script("a = 22", "other")).code == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--script", "missing.py"], "does not exist"),
        (["--script", "work"], "is not a file"),
        (["--script", "work/model.py", "--pytest", "work"], "Choose one of"),
        (["other", "--script", "work/model.py"], "no test 'other'"),
    ],
)
def test_wrong_usage_is_refused(optrack, arguments, words):
    script("pass")
    reply = optrack("run", "--device", "cpu", *arguments)
    assert reply.code == 2 and words in reply.err
