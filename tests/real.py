"""Real tools, real suites and real faults, for the tests that run cases."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

#: Adds 1 to the six elements with last index 5, in the kernels of _chunk_cat samples 5 and 7.
MISCOMPILE = r"s/\(out_ptr2\[[^]]*279L[^]]*\] = tmp[0-9]*\);/\1 + 1;/"
#: Skips Inductor's probes of the compiler, a third of a cold start.
QUICK = ("--device", "cpu", "--env", "TORCHINDUCTOR_VEC_ISA_OK=1")
TOOLS = Path(os.environ.get("OPTRACK_TOOLS") or Path(__file__).parent.parent / ".tools").absolute()
#: Those of the test that is running.
MARKS = set()


def need(found, what, mark="tools"):
    assert MARKS & {mark, "gpu"}, f"This test needs {what}, so mark it with @pytest.mark.{mark}."
    if not found:
        (pytest.fail if os.environ.get("OPTRACK_TESTS_NEED_ALL_TOOLS") else pytest.skip)(f"needs {what}")
    return found


def tool(name):
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib").glob("llvm-*/bin")))]
    return need(shutil.which(name, path=os.pathsep.join(folders)), name)


def fetched(name):
    """A folder or a program of those that scripts/tools fetches."""
    path = TOOLS / name
    return need(path.exists() and path, f"{name}; run scripts/tools")


def write(path, text):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    if path.read_text().startswith("#!"):
        path.chmod(0o755)
    return path


def compiler_wrapper(path, tamper, compiler="g++"):
    """`tamper` is shell that may edit "$source" before the real compiler sees it."""
    lines = ["#!/bin/bash", 'for source in "$@"; do', "[[ $source == *.cpp ]] || continue", tamper, "done"]
    return write(path, "\n".join([*lines, f'exec {compiler} "$@"\n']))


def ptxas_wrapper(name, line):
    """`line` may edit "$source", or add to the arguments."""
    import torch
    import triton

    bundled = [Path(torch.__file__).parent / "bin/ptxas", Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"]
    lines = ["#!/bin/bash", 'for source in "$@"; do', "[[ $source == *.ptx ]] || continue", line, "done"]
    wrapper = write(name, "\n".join([*lines, f'exec {next(filter(Path.exists, bundled))} "$@"\n']))
    return "--env", f"TRITON_PTXAS_PATH={wrapper}"


def suite(source, name="test_it.py"):
    """A pytest suite in the current folder; returns the arguments that run it."""
    write("suite/pytest.ini", "[pytest]\naddopts = --disable-plugin-autoload\n")
    write(f"suite/{name}", "import os, signal, subprocess, sys, time, pathlib, pytest\n" + textwrap.dedent(source))
    return ("--device", "cpu", "--pytest", "suite")


def results_of(optrack, run="latest"):
    return {
        result["case"].removeprefix("test_it.py::"): result for result in optrack("show", run, "--json").json["results"]
    }


def outcomes_of(optrack, run="latest"):
    return {case: result["outcome"] for case, result in results_of(optrack, run).items()}


def without_optrack(optrack, case):
    """Runs the command that `show` offers in the suite's own form, and returns what it printed."""
    command = optrack("show", "latest", case).out.rpartition("\nor:")[2]
    env = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    return subprocess.run(command, shell=True, env=env, capture_output=True, text=True).stdout


def start(*arguments):
    """optrack in a process of its own, to be signalled."""
    command = [sys.executable, "-m", "optrack", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, title):
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", title)
    return git(folder, "rev-parse", "HEAD")
