"""Finds an llvm-reduce that can read a module, and runs it with a test that is a function of ours."""

import os
import re
import select
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from glob import glob
from pathlib import Path
from typing import NamedTuple

from optrack.backends.tools import output_of, run_tool
from optrack.model.errors import InputError
from optrack.model.text import first_line
from optrack.runner.commands import run_within
from optrack.runner.scratch import Scratch

#: Words of LLVM IR that Tritons write, by the first release that reads them.
_FIRST_READ_BY = {
    22: r"\bnocreateundeforpoison\b|\bptrtoaddr\b",
    21: r"\bcaptures\(|\berrnomem\b|\bdead_on_return\b",
    20: r"\bicmp samesign\b",
    19: r"\btrunc n[us]w\b|\brange\(i\d|\bgetelementptr (?:inbounds )?nuw\b|\bsplat \(|#dbg_|itofp nneg\b",
    18: r"\bor disjoint\b|\bzext nneg\b",
    16: r"\bmemory\(",
}
#: The first that reads opaque pointers unasked.
_OLDEST = 15
_TEST = '#!/bin/sh\necho "$1" >questions\nread -r status <answers\nexit "$status"\n'
#: These two let a kernel return a value, which no kernel may.
_UNFIT_PASSES = ("arguments-to-return", "instructions-to-return")


class Reducer(NamedTuple):
    path: str
    version: str

    @property
    def release(self) -> int:
        return int(self.version.partition(".")[0])


def release_needed(ir: str) -> int:
    return next((release for release, words in _FIRST_READ_BY.items() if re.search(words, ir)), _OLDEST)


def _installed(env: Mapping[str, str]) -> list[str]:
    """Debian adds the release to the name."""
    found = (path for folder in os.get_exec_path(env) for path in sorted(glob("llvm-reduce*", root_dir=folder)))
    return [path for name in dict.fromkeys(found) if (path := shutil.which(name, path=env.get("PATH")))]


def choose_reducer(ir: str, named: str | None, env: Mapping[str, str]) -> Reducer:
    """The oldest that reads the module, since Triton has to read what it writes."""
    found, refusals = [], []
    for path in [shutil.which(named, path=env.get("PATH")) or named] if named else _installed(env):
        if version := re.search(r"LLVM version (\d+[\w.]*)", output_of([path, "--version"], env) or ""):
            found.append(Reducer(os.path.abspath(path), version[1]))
        else:
            refusals.append(f"{path} does not run as llvm-reduce.")
    for reducer in sorted(found, key=lambda each: each.release):
        with tempfile.TemporaryDirectory() as folder:
            (module := Path(folder, "trial.ll")).write_text(ir, encoding="utf-8")
            done = run_tool([reducer.path, "--test=/bin/false", f"--output={folder}/trial.out", str(module)], env)
        error = re.search(r"trial\.ll:.*error: (.*)", done.stderr if done else "")
        if done and not error:
            return reducer
        refusals.append(f"LLVM {reducer.version} cannot read it ({first_line(error[1]) if error else 'it hung'}).")
    needed, why = release_needed(ir), " ".join(dict.fromkeys(refusals)) or "There is none on PATH."
    raise InputError(
        f"This IR needs the llvm-reduce of LLVM {needed} or later. {why}"
        f" Debian has it in llvm-{needed} and later, and conda-forge in llvm-tools. --llvm-reduce names one."
    )


def portable(ir: str) -> str:
    """Without the attributes of intrinsics, which each LLVM fills in itself, and an older one may not know."""
    ir = re.sub(r"(?m)^(declare .*@llvm\..*\)[^#\n]*) #\d+$", r"\1", ir)
    used = set(re.findall(r"(?<!^attributes) (#\d+)", ir, re.MULTILINE))
    ir = re.sub(r"(?m)^attributes (#\d+) .*\n", lambda group: group[0] * (group[1] in used), ir)
    return re.sub(r"(?m)^; .*\n", "", ir).strip() + "\n"


@contextmanager
def _pipe(path: Path) -> Iterator[int]:
    os.mkfifo(path)
    # Open at both ends, so that neither side waits for the other to come, or sees it leave.
    descriptor = os.open(path, os.O_RDWR)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def run_reducer(reducer: Reducer, ir: str, env: Mapping[str, str], is_wanted: Callable[[str], bool]) -> str | None:
    """Returns its last words if it failed. An exception from `is_wanted` ends it."""
    listed = output_of([reducer.path, "--print-delta-passes"], env) or ""
    skipped = [f"--skip-delta-passes={name}" for name in _UNFIT_PASSES if name in listed]
    # The scratch folder closes first, which ends llvm-reduce and so the thread that waits for it.
    with ThreadPoolExecutor(1) as pool, closing(Scratch()) as scratch:
        folder = scratch.root
        (folder / "module.ll").write_text(ir, encoding="utf-8")
        (folder / "test.sh").write_text(_TEST, encoding="utf-8")
        command = [reducer.path, "--test=/bin/sh", "--test-arg=test.sh", *skipped, "module.ll"]
        with _pipe(folder / "questions") as questions, _pipe(folder / "answers") as answers:
            ended = pool.submit(run_within, scratch, command, {**env, "TMPDIR": str(folder)}, folder, None, frozenset())
            while not ended.done():
                if select.select([questions], [], [], 0.1)[0]:
                    candidate = folder / os.fsdecode(os.read(questions, 4096).removesuffix(b"\n"))
                    wanted = is_wanted(portable(candidate.read_text(encoding="utf-8")))
                    os.write(answers, b"0\n" if wanted else b"1\n")
        code, log = ended.result()
    return None if code == 0 else f"It ended with status {code}: {log[-300:]}"
