import fcntl
import gc
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import real
from real import fetched, write

from optrack.backends.variables import is_inherited_toggle
from optrack.cli.main import invoke
from optrack.store.database import open_for_writing


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


def pytest_sessionstart():
    # Started in the background, pytest ignores Ctrl-C, and so would every child that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The tests start hundreds of processes, and each would compile optrack and Triton again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    """The slow tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: [not item.get_closest_marker(need) for need in ("torch", "tools", "workers")])


def pytest_collection_finish():
    # Or each full collection would search all the modules and collected tests again.
    gc.freeze()


def pytest_runtest_setup(item):
    real.MARKS = {mark.name for mark in item.iter_markers()}
    if "gpu" in real.MARKS and not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU")
    if "torch" in real.MARKS:
        real.need(importlib.util.find_spec("torch"), "torch", mark="torch")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all of xdist's workers, and new in each session."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(autouse=True)
def shared_header(request, shared_folder, monkeypatch):
    """Most of a small kernel's compile goes on torch's header. A test that is about that header marks `own_header`."""
    marks = {mark.name for mark in request.node.iter_markers()}
    if "torch" in marks and not marks & {"own_header", "gpu"}:
        (shared_folder / "headers").mkdir(exist_ok=True)
        monkeypatch.setenv("SHARED_HEADERS", str(shared_folder / "headers"))
        monkeypatch.setenv("PATH", str(Path(__file__).with_name("shared_header")), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def own_home(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder and database, and none of the developer's toggles."""
    for name in filter(is_inherited_toggle, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.setenv("OPTRACK_DB", str(tmp_path / "results.db"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "user-cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "user-state"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "results.db") as database:
        yield database


@pytest.fixture
def optrack(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(argument) for argument in arguments])
        reply = Reply(code, *capsys.readouterr())
        assert code != 4, reply.err
        return reply

    return run


def _sample_kernels(shared_folder, triton):
    folder, env = shared_folder / f"kernels-of-{triton}", {**os.environ, "PYTHONPATH": str(fetched(triton))}
    with folder.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not lock.seek(0, os.SEEK_END):
            script = Path(__file__).parent.parent / "scripts/sample_kernels.py"
            subprocess.run([sys.executable, script, folder], env=env, check=True)
            lock.write("done")
    return folder


@pytest.fixture(scope="session")
def intel_kernels(shared_folder):
    """A cache folder that Intel's real Triton has filled. It is shared, so change only a copy."""
    return _sample_kernels(shared_folder, "triton-intel")


@pytest.fixture(scope="session")
def nvidia_kernels(shared_folder):
    return _sample_kernels(shared_folder, "triton-nvidia")


@pytest.fixture
def opencl(monkeypatch, tmp_path):
    """Makes Intel's runtime for CPUs the only OpenCL device."""
    libraries = fetched("opencl-cpu") / "lib"
    monkeypatch.setenv(
        "OCL_ICD_VENDORS", str(write(tmp_path / "icd/intel.icd", f"{libraries}/libintelocl.so\n").parent)
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=os.pathsep)


@pytest.fixture
def intel_triton(monkeypatch, tmp_path):
    """Workers find Intel's Triton, the sample kernels, the OpenCL driver for it, and the current folder."""
    root = Path(__file__).parent.parent
    for folder in (fetched("triton-intel"), root / "scripts", root / "tests", tmp_path):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def xpu_sim(monkeypatch):
    """The options that choose the simulated XPU. `--on igc-old` then swaps its IGC."""
    for name in ("triton-intel", "opencl-cpu", "igc-new"):
        fetched(name)
    monkeypatch.setenv("OPTRACK_TOOLS", str(fetched("xpu-sim").parent))
    return "--device", "xpu-sim"
