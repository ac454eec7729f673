"""The builds of a replay, by a real ptxas behind a wrapper that notes each call."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from launches import add_launch
from real import fetched, wait_until, write

from optrack.model.secrets import secrets_in
from optrack.runner.host import Cache, Unusable
from optrack.runner.replay.builder import Builder
from optrack.runner.replay.sources import in_folder
from optrack.runner.scratch import Scratch
from optrack.runner.toolchain import Toolchain

pytestmark = pytest.mark.tools

FIRST = Cache("first")


@pytest.fixture
def sources(nvidia_kernels):
    """Two launches of one kernel."""
    for n in (2800, 2700):
        add_launch(f"launches/{n}", nvidia_kernels, n)
    return list(in_folder(Path("launches")).by_case.values())


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


def builder_with(resources, line=""):
    script = f'#!/bin/sh\necho $$ >> {Path("calls").absolute()}\n{line}\nexec {fetched("ptxas-new/ptxas")} "$@"\n'
    env = {**os.environ, "MY_TOKEN": "hunter2hunter2"}
    toolchain = Toolchain("ptx", str(write("ptxas", script).absolute()), {}, env, secrets_in(env))
    scratch = resources.enter_context(closing(Scratch()))
    return resources.enter_context(closing(Builder(toolchain, scratch, 2)))


def calls():
    return list(map(int, Path("calls").read_text().split())) if Path("calls").exists() else []


def build(builder, source, cache=FIRST, timeout=60):
    return builder.build(source.launch, source.read(), cache, timeout)


def test_a_kernel_is_built_ahead_and_once_for_each_cache(resources, sources):
    builder = builder_with(resources)
    builder.build_ahead(sources, FIRST, 60)
    wait_until(calls)
    one, other = build(builder, sources[0]), build(builder, sources[1], FIRST._replace(generation=1))
    assert one == other and len(calls()) == 1
    assert one.outcome == "pass" and one.artifacts[-1].content.startswith(b"\x7fELF") and one.kernels[0].stats.registers
    assert build(builder, sources[0], Cache("second")).kernels == one.kernels and len(calls()) == 2


@pytest.mark.parametrize(
    ("line", "outcome", "words"),
    [
        ("echo error: $MY_TOKEN; exit 3", "fail", "exited with status 3"),
        ("kill -SEGV $$", "crash", "SIGSEGV"),
        ("exec sleep 600", "timeout", "did not end"),
    ],
)
def test_a_bad_compiler_gets_its_verdict(resources, sources, line, outcome, words):
    attempt = build(builder_with(resources, line), sources[0], timeout=1 if outcome == "timeout" else 60)
    assert (attempt.outcome, words in attempt.message, "hunter2" in repr(attempt)) == (outcome, True, False)


def test_a_lost_process_is_no_verdict_and_is_replaced(resources, sources):
    builder = builder_with(resources, f"mkdir {Path('once').absolute()} && kill -KILL $PPID")
    with pytest.raises(OSError, match="ended with status -9"):
        build(builder, sources[0])
    assert build(builder, sources[0]).outcome == "pass"


def test_an_interrupted_run_may_close_it_twice(resources, sources):
    builder = builder_with(resources)
    assert build(builder, sources[0]).outcome == "pass"
    builder.close(), builder.close()
    with pytest.raises(Unusable):
        build(builder, sources[0], Cache("second"))


def test_a_python_that_prints_as_it_starts_still_builds(resources, sources, monkeypatch, capfd):
    monkeypatch.syspath_prepend(write("site/sitecustomize.py", "print('Welcome to the lab')").parent.absolute())
    assert build(builder_with(resources), sources[0]).outcome == "pass"
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("line", ["exec sleep 600", "exec env -i sleep 600"])
def test_a_compiler_that_hangs_ends_with_the_run(resources, sources, monkeypatch, line):
    watched, watch = [], Scratch.watch
    monkeypatch.setattr(Scratch, "watch", lambda self, group, alive: (watch(self, group, alive), watched.append(group)))
    builder = builder_with(resources, line)
    builder.build_ahead(sources, FIRST, 600)
    wait_until(calls)
    compiler = psutil.Process(calls()[0])
    wait_until(lambda: compiler.name() == "sleep" and watched == [compiler.pid])
    resources.close()
    wait_until(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE)
    with pytest.raises(Unusable):
        build(builder, sources[0])
