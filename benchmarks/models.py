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


class Model:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder / name
        self.folder.mkdir()
        self.baseline = self.folder / "baseline.db"

    def plain(self):
        # Inductor and Triton keep their caches under TMPDIR, which is a new folder each time, and here.
        env = {**os.environ, "TRITON_CACHE_DIR": tempfile.mkdtemp(dir=self.folder)}
        seconds, said, _ = timed([sys.executable, SCRIPT, self.name], env)
        assert "step 1" in said, f"{self.name} does not run by itself"
        return seconds

    def check(self, *words, db=None):
        """Its seconds and its document. Each has a copy of the baseline, so that none is told of another's failure."""
        db = db or shutil.copy(self.baseline, tempfile.mkdtemp(dir=self.folder))
        check = ["check", "--script", SCRIPT, "--device", "cuda", "--db", db, "--confirm", "1", "--json", *words]
        env = {**os.environ, "XDG_CACHE_HOME": str(self.folder.parent / "cache")}
        seconds, said, _ = timed([sys.executable, "-m", "optrack", *check, "--", self.name], env)
        document = json.loads(said)
        print(f"{self.name:6} {' '.join(words)[:20]:20} {seconds:5.1f} s  {document['verdict']}", flush=True)
        return seconds, document

    def record(self):
        self.check("--accept", db=self.baseline)
        with closing(sqlite3.connect(self.baseline)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            ((launches, left_out),) = db.execute("SELECT json_array_length(launches), left_out FROM launches")
        missed = sum(json.loads(left_out).values())
        return f"{launches} recorded, {missed} not; {self.baseline.stat().st_size / 1e6:.1f} MB"

    def found(self, *words):
        document = self.check(*words)[1]
        said = " ".join([*(flip["case"] for flip in document["flips"]), *document["notes"]])
        named = "names" if re.search(r"triton_\w*(norm|softmax)", said) else "does NOT name"
        return f"{document['verdict'].partition(':')[0]}, {named} the kernel"


def measure(model, fault, arguments):
    row = {"Launches, and the whole database": model.record()}
    plain, quiet = model.plain(), {way: [model.check(*way)] for way in ((), ("--quick",))}
    full, quick = (checks[0][0] for checks in quiet.values())
    row |= {"The plain script": f"{plain:.1f} s", "A full check": f"{full:.1f} s, {full / plain:.2f} times as long"}
    row |= {"A quick check": f"{quick:.1f} s, {full / quick:.1f} times as fast"}
    yield row
    # No more is timed, so the rest can crowd the machine.
    with ThreadPoolExecutor(arguments.jobs) as pool:
        faulty = {way: pool.submit(model.found, *way, *fault) for way in quiet}
        more = {way: [pool.submit(model.check, *way) for _ in range(arguments.quiet - 1)] for way in quiet}
    for way, title in zip(quiet, ("full", "quick"), strict=True):
        verdicts = [document["verdict"] for _, document in (*quiet[way], *(each.result() for each in more[way]))]
        row[f"Quiet {title} checks that pass"] = f"{sum(each.startswith('OK') for each in verdicts)} of {len(verdicts)}"
        row[f"The fault, in a {title} check"] = faulty[way].result()
    yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--quiet", type=int, default=5, help="How many checks of each kind have nothing to find.")
    parser.add_argument("-j", "--jobs", type=int, default=2, help="Untimed checks at a time, for each model.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is then left.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(arguments.models)) as side_by_side:
        (folder := (arguments.keep or Path(name)).resolve()).mkdir(exist_ok=not arguments.keep)
        fault = faulty_ptxas(folder)
        steps = [measure(Model(each, folder), fault, arguments) for each in arguments.models]
        for _ in ("timed", "untimed"):
            rows = list(side_by_side.map(next, steps))
            for title in rows[0]:
                print(f"| {title} | {' | '.join(row[title] for row in rows)} |", flush=True)
