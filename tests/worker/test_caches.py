"""The program under test cannot choose a cache that outlasts the run."""

from pathlib import Path

import pytest
from real import fetched, outcomes_of, suite, write

COMPILE = "from sample_kernels import *; compile_kernel(chunk_f64, '*fp64 *fp64', 256)"


@pytest.mark.workers
def test_every_process_has_the_runs_caches(optrack, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", "theirs = True").parent))
    arguments = suite("""
        RUN = os.path.dirname(os.environ["TMPDIR"])
        FOLDERS = ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "NEO_CACHE_DIR", "CUDA_CACHE_PATH"]

        def said(*command, **options):
            return subprocess.check_output(command, text=True, **options).strip()

        @pytest.mark.parametrize("name", FOLDERS)
        def test_folder(name, monkeypatch, tmp_path):
            monkeypatch.setenv(name, "mine")
            first = os.environ[name]
            assert first.startswith(RUN) and said("printenv", name) == first
            monkeypatch.setenv(name, "another")
            assert os.environ[name] != first
            monkeypatch.setenv(name, str(tmp_path))
            assert os.environ[name] == str(tmp_path)

        def test_driver(monkeypatch):
            monkeypatch.setenv("NEO_CACHE_PERSISTENT", "1")
            monkeypatch.delenv("CUDA_CACHE_DISABLE")
            os.putenv("SYCL_CACHE_PERSISTENT", "1")
            names = ["NEO_CACHE_PERSISTENT", "CUDA_CACHE_DISABLE", "SYCL_CACHE_PERSISTENT"]
            assert said("printenv", *names).split() == said("printenv", *names, env={}).split() == ["0", "1", "0"]

        @pytest.mark.parametrize("env", [None, {"TRITON_CACHE_DIR": "mine"}])
        def test_child_python(env):
            code = "import os; os.environ['TRITON_CACHE_DIR'] = 'mine'; print(os.environ['TRITON_CACHE_DIR'])"
            assert said(sys.executable, "-c", code, env=env).startswith(RUN)

        def test_the_users_own_sitecustomize_still_runs():
            assert said(sys.executable, "-c", "import sitecustomize; print(sitecustomize.theirs)") == "True"
    """)
    ran = optrack("run", *arguments, "-j1")
    assert ran.code == 0 and list(outcomes_of(optrack).values()) == ["pass"] * 8, ran.out


@pytest.mark.tools
@pytest.mark.parametrize(
    ("triton", "choice"),
    [
        ("triton-intel", "os.environ['TRITON_CACHE_DIR'] = 'mine'"),
        ("triton-intel", "del os.environ['TRITON_CACHE_DIR']; os.environ['TRITON_HOME'] = 'mine'"),
        ("triton-nvidia", "import triton; triton.knobs.cache.dir = 'mine'"),
    ],
)
def test_triton_keeps_no_kernel_where_the_program_says(optrack, monkeypatch, triton, choice):
    monkeypatch.setenv("PYTHONPATH", f"{fetched(triton)}:{Path(__file__).parents[2] / 'scripts'}")
    write("program.py", f"import os; {choice}\n{COMPILE}")
    ran = optrack("run", "--device", "cpu", "--script", "program.py", "-j1")
    assert ran.code == 0 and not list(Path("mine").rglob("*.*ir")), ran.out
    assert "ttgir" in optrack("show", 1, "program.py::main", "--json").out
