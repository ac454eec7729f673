"""Full and quick checks of BERT, GPT-2 and ResNet-18, when all is well and with a ptxas that miscompiles.

Needs an NVIDIA GPU, transformers and torchvision. The models run side by side, and every step starts on empty caches.
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.sweep import timed

MODELS = ("bert", "gpt2", "resnet")
SCRIPT = Path(__file__).with_name("train.py")
#: It turns subtractions into additions, in the kernels of norms and softmaxes alone.
FAULTY_PTXAS = r"""#!/bin/bash
for source in "$@"; do
    [[ $source == *.ptx ]] && grep -Eq '\.entry \w*(norm|softmax)' "$source" && sed -i 's/\bsub\.f32/add.f32/' "$source"
done
exec {} "$@"
"""


def faulty_ptxas(folder):
    places = {"torch": "bin/ptxas", "triton": "backends/nvidia/bin/ptxas"}
    real = next(path for name, at in places.items() if (path := Path(find_spec(name).origin).parent / at).exists())
    (wrapper := folder / "ptxas").write_text(FAULTY_PTXAS.format(real))
    wrapper.chmod(0o755)
    return "--env", f"TRITON_PTXAS_PATH={wrapper}"


def rows_of(db, query):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchall()


class Checked(NamedTuple):
    seconds: float
    script_seconds: float
    #: Its first word.
    verdict: str
    #: The cases that flipped, and the notes.
    said: str


class Model:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder / name
        self.folder.mkdir()
        self.baseline = self.folder / "baseline.db"

    def plain(self, **variables):
        # Inductor keeps its cache under TMPDIR, which is a new folder each time.
        env = {**os.environ, "TRITON_CACHE_DIR": tempfile.mkdtemp(dir=self.folder), **variables}
        seconds, said, _ = timed([sys.executable, SCRIPT, self.name], env)
        assert "step 1" in said, f"{self.name} does not run by itself"
        return seconds

    def check(self, *words, db=None):
        """Each has a copy of the baseline, so that none is told of another's failure."""
        db = db or shutil.copy(self.baseline, tempfile.mkdtemp(dir=self.folder))
        check = ["check", "--script", SCRIPT, "--device", "cuda", "--db", db, "--confirm", "1", "--json", *words]
        env = {**os.environ, "XDG_CACHE_HOME": str(self.folder.parent / "cache")}
        seconds, said, _ = timed([sys.executable, "-m", "optrack", *check, "--", self.name], env)
        document = json.loads(said)
        print(f"{self.name:6} {' '.join(words)[:13]:13} {seconds:5.1f} s  {document['verdict']}", flush=True)
        said = " ".join([*(flip["case"] for flip in document.get("flips", ())), *document.get("notes", ())])
        ((script,),) = rows_of(db, "SELECT coalesce(max(ms), 0) / 1000.0 FROM results WHERE run_id = 2")
        return Checked(seconds, script, document["verdict"].partition(":")[0], said)

    def record(self):
        self.check("--accept", db=self.baseline)
        ((launches, left_out),) = rows_of(self.baseline, "SELECT json_array_length(launches), left_out FROM launches")
        missed = sum(json.loads(left_out).values())
        return f"{launches} of {launches + missed}, {self.baseline.stat().st_size / 1e6:.1f} MB"


def measure(model, fault, arguments):
    """Yields between its steps, so that the models take each together."""
    row = {"Launches recorded, and the whole database": model.record()}
    yield {}
    row["The plain script"] = f"{(plain := model.plain()):.1f} s"
    yield {}
    # Each of these two keeps one core busy.
    with ThreadPoolExecutor() as pool:
        serial, full = pool.submit(model.plain, TORCHINDUCTOR_COMPILE_THREADS="1"), model.check()
    yield {}
    quick = model.check("--quick")
    yield row | {
        "The same with one compile thread, as in a check": f"{serial.result():.1f} s",
        "The same with its graphs checked and its launches noted": f"{full.script_seconds:.1f} s",
        "The full check": f"{full.seconds:.1f} s, {full.seconds / plain:.2f} times as long",
        "The quick check": f"{quick.seconds:.1f} s, {full.seconds / quick.seconds:.1f} times as fast",
    }
    # No more is timed. Nine checks at a time have used up the 80 GB of an H100.
    row, ways = {}, {"full": (), "quick": ("--quick",)}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        faulty = {title: pool.submit(model.check, *way, *fault) for title, way in ways.items()}
        more = {
            title: [pool.submit(model.check, *way) for _ in range(arguments.quiet - 1)] for title, way in ways.items()
        }
    for title, first in zip(ways, (full, quick), strict=True):
        verdicts = [each.verdict for each in (first, *(later.result() for later in more[title]))]
        row[f"Quiet {title} checks that pass"] = f"{verdicts.count('OK')} of {len(verdicts)}"
        found = faulty[title].result()
        named = "names" if re.search(r"triton_\w*(norm|softmax)", found.said) else "does NOT name"
        row[f"The fault, in a {title} check"] = f"{found.verdict}, and {named} such a kernel"
    yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--quiet", type=int, default=5, help="How many checks of each kind have nothing to find.")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="Untimed checks at a time, for each model.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is then left.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(arguments.models)) as side_by_side:
        (folder := (arguments.keep or Path(name)).resolve()).mkdir(exist_ok=not arguments.keep)
        fault = faulty_ptxas(folder)
        steps = [measure(Model(each, folder), fault, arguments) for each in arguments.models]
        while None not in (rows := list(side_by_side.map(lambda each: next(each, None), steps))):
            for title in rows[0]:
                print(f"| {title} | {' | '.join(row[title] for row in rows)} |", flush=True)
