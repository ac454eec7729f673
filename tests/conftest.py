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


def pytest_collection_modifyitems(items):
    """The slow tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: [not item.get_closest_marker(need) for need in ("torch", "tools", "workers")])


def pytest_runtest_setup(item):
    real.MARKS = {mark.name for mark in item.iter_markers()}
    if "gpu" in real.MARKS and not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU")
    if "torch" in real.MARKS:
        real.need(importlib.util.find_spec("torch"), "torch", mark="torch")


@pytest.fixture(autouse=True)
def own_home(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder and database, and none of the developer's toggles."""
    for name in filter(is_inherited_toggle, list(os.environ)):
        monkeypatch.delenv(name)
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


def _sample_kernels(tmp_path_factory, triton):
    folder = tmp_path_factory.mktemp("kernels")
    command = [sys.executable, Path(__file__).parent.parent / "scripts/sample_kernels.py", folder]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(fetched(triton))}, check=True)
    return folder


@pytest.fixture(scope="session")
def intel_kernels(tmp_path_factory):
    """A cache folder that Intel's real Triton has filled. It is shared, so change only a copy."""
    return _sample_kernels(tmp_path_factory, "triton-intel")


@pytest.fixture(scope="session")
def nvidia_kernels(tmp_path_factory):
    return _sample_kernels(tmp_path_factory, "triton-nvidia")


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
