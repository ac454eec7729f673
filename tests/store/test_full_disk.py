"""On a real file system with no byte left."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from real import need
from stored import attempt, store_run

from optrack.model.results import Artifact
from optrack.store.database import open_for_writing


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True)
    need(mounted.returncode == 0, "the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("log_left_behind", [False, True])
@pytest.mark.tools
def test_flips_and_prune_work_on_a_full_disk(optrack, small_disk, log_left_behind):
    path = small_disk / "lab.db"
    with open_for_writing(Path("lab.db")) as db:
        for number, symptom in enumerate(["pass", "pass", "mismatch"]):
            kernel = Artifact("k", "ptx", number, os.urandom(300_000))
            store_run(db, {"exp:float32:0": attempt("", symptom, artifacts=(kernel,))})
        if log_left_behind:
            Path(f"{path}-wal").write_bytes(Path("lab.db-wal").read_bytes())
            path.write_bytes(Path("lab.db").read_bytes())
    if not log_left_behind:
        path.write_bytes(Path("lab.db").read_bytes())
    with suppress(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass

    assert optrack("flips", "--db", path).code == 1
    refused = optrack("baseline", "accept", 1, "--db", path)
    assert refused.code == 2 and "optrack prune" in refused.err
    assert optrack("prune", "--keep-last", 1, "--yes", "--db", path).code == 0
    assert path.stat().st_size < 600_000
    assert optrack("baseline", "accept", 1, "--db", path).code == 0
    assert optrack("flips", "--db", path).code == 1
