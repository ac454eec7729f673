import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stored import attempt, dump, store_run

from benchmarks.made_up import record_many
from optrack import Database
from optrack.model.errors import InputError
from optrack.model.results import Artifact, Inputs
from optrack.store import recording, runs
from optrack.store.database import StoreError, open_for_reading, open_for_writing

CASE = "lerp:float16:0"
FILE = Path("results.db")
READERS = [
    ["runs"],
    ["show"],
    ["show", "1", CASE],
    ["history", CASE],
    ["flips"],
    ["report"],
    ["explain", "1", "2", CASE],
    ["baseline", "list"],
    ["known", "list"],
    ["prune"],
]
WRITERS = [["baseline", "accept", "1"], ["known", "add", CASE, "--issue", "x"], ["merge"]]
WRITER = """
import sys
from pathlib import Path
from optrack.model.results import Attempt
from optrack.model.runs import Run
from optrack.store import recording, runs
from optrack.store.database import StoreError, open_for_writing
try:
    db = open_for_writing(Path("results.db"))
    run = runs.create(db, Run({}, "builtin"))
    for n in range(int(sys.argv[1])):
        recording.record(db, run.id, Attempt(f"lerp:float16:{n}", "fail", "exception", f"failure {n}"))
        print(n + 1, flush=True)
except StoreError as error:
    sys.exit(str(error))
"""


def writer(count, **options):
    command = [sys.executable, "-c", WRITER, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def folder():
    return {file.name: file.read_bytes() for file in Path().iterdir() if not file.name.endswith("-shm")}


@pytest.fixture
def filled():
    with open_for_writing(FILE) as db:
        store_run(db, {CASE: "pass"}), store_run(db, {CASE: "crash"})


def sql(script):
    with closing(sqlite3.connect(FILE)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("command", [*READERS, ["baseline", "accept", "1"], ["prune", "--yes"]], ids=" ".join)
def test_no_database_is_made_for_nothing(optrack, command):
    optrack(*command, "--db", "deep/down/results.db")
    assert folder() == {}


@pytest.mark.parametrize("mode", [0o644, 0o444])
def test_reading_changes_nothing_and_works_on_a_read_only_file(optrack, filled, mode):
    FILE.chmod(mode)
    before = folder()
    assert [optrack(*command).code for command in READERS] == [int(command == ["flips"]) for command in READERS]
    assert folder() == before and os.listdir() == ["results.db"]


def test_a_reader_of_a_read_only_file_sees_what_its_owner_writes_later():
    with open_for_writing(FILE) as db:
        store_run(db, {CASE: "pass"})
    FILE.chmod(0o444)
    with Database(FILE) as reader:
        assert len(reader.runs()) == 1
        FILE.chmod(0o644)
        with open_for_writing(FILE) as db:
            store_run(db, {CASE: "pass"})
        FILE.chmod(0o444)
        assert len(reader.runs()) == 2


def test_writing_to_a_read_only_file_is_refused(optrack, filled):
    FILE.chmod(0o444)
    before = folder()
    for command in WRITERS:
        reply = optrack(*command)
        assert (reply.code, "read-only" in reply.err) == (2, True)
    assert folder() == before


def foreign_with_a_log():
    script = "c = sqlite3.connect('results.db'); c.executescript('PRAGMA journal_mode = WAL; CREATE TABLE t(x)')"
    subprocess.run([sys.executable, "-c", f"import os, sqlite3; {script}; os._exit(0)"], check=True)


def newer():
    open_for_writing(FILE).close()
    sql("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (newer, "has format 99, and this optrack reads up to 3"),
        (lambda: sql("CREATE TABLE runs (x)"), "some other program's database"),
        (foreign_with_a_log, "some other program's database"),
        (lambda: FILE.write_text("my notes\n" * 99), "not an SQLite file"),
        (lambda: FILE.write_text("x"), "not an SQLite file"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_left_as_it_was(optrack, make, words):
    make()
    before = folder()
    for command in [*READERS, *WRITERS]:
        reply = optrack(*command)
        assert (reply.code, words in reply.err) == (2, True)
    assert folder() == before


def test_a_folder_or_a_pipe_is_no_database(optrack):
    os.mkfifo("pipe")
    assert "is a folder" in optrack("runs", "--db", ".").err
    assert "a device or a pipe" in optrack("runs", "--db", "pipe").err
    with pytest.raises(StoreError, match="not a writable folder"):
        open_for_writing(Path("pipe/results.db"))


def test_a_name_with_signs_that_mean_something_in_a_uri():
    path = Path("a b?mode=ro#%41ü.db")
    with open_for_writing(path) as db:
        store_run(db, {})
    with open_for_reading(path) as db:
        assert len(runs.listed(db)) == 1
    assert os.listdir() == [path.name]


def test_a_full_database_says_so_and_keeps_what_it_had(db):
    run = store_run(db, {CASE: "pass"})
    before = dump(db.path)
    db.execute("PRAGMA max_page_count = 1")
    large = attempt("sum:bool:0", "crash", artifacts=(Artifact("k", "binary", 1, os.urandom(200_000)),))
    with pytest.raises(StoreError, match="the disk is full"):
        recording.record(db, run.id, large, keep_texts=True)
    assert dump(db.path) == before


def assert_intact(saved):
    with open_for_reading(FILE) as db:
        assert db.value("PRAGMA integrity_check") == "ok"
        assert runs.resolve(db, "latest").finished_cases >= saved > 0


def test_a_disk_that_refuses_a_write_loses_no_saved_result(filled):
    process = writer(10_000, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)))
    out, err = process.communicate()
    assert "Cannot use the database" in err and "full" in err and "Traceback" not in err
    assert_intact(len(out.split()))


def test_a_killed_writer_loses_no_saved_result():
    process = writer(10_000)
    for _ in range(20):
        process.stdout.readline()
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert_intact(20)


def test_each_commit_is_synced(db):
    assert (db.value("PRAGMA journal_mode"), db.value("PRAGMA synchronous")) == ("wal", 2)


def test_writers_that_start_together_on_no_file_while_another_reads(optrack):
    writers = [writer(40) for _ in range(3)]
    while any(process.poll() is None for process in writers):
        assert optrack("runs").code == 0
    assert [process.communicate()[1] for process in writers] == [""] * 3
    assert [run["counts"]["fail"] for run in optrack("runs", "--json").json["runs"]] == [40] * 3


def test_a_passing_result_takes_at_most_100_bytes(db):
    dice, count = random.Random(0), 2_000

    def passing(n):
        hashes = {name: dice.getrandbits(63) for name in ("output_hash", "reference_hash")}
        shared = {"inputs": Inputs(n, f"Tensor[{n}]"), "artifacts": (Artifact("k", "source", n),)}
        return attempt(f"lerp:float16:{n}", "pass", seconds=40.0, error_ratio=dice.random(), **hashes, **shared)

    # Ids as large as those of a year of full sweeps, and results in the order in which workers happen to finish.
    for table, column in (
        ("cases", "name"),
        ("inputs", "hash, description"),
        ("kernel_sets", "hash, rules, artifacts"),
    ):
        db.execute(f"INSERT INTO {table} (id, {column}) VALUES (1000000{', -1' * len(column.split())})")
    sizes = []
    for _ in range(3):
        record_many(db, store_run(db, {}).id, map(passing, dice.sample(range(count), count)))
        sizes.append(db.value("PRAGMA page_count") * db.value("PRAGMA page_size"))
    assert 40 < (sizes[2] - sizes[0]) / (2 * count) <= 100


@pytest.mark.parametrize("case", ["a.py::t[\0]", "a.py::t[\udcff]"])
def test_a_case_name_that_sqlite_cannot_hold_is_refused(db, case):
    with pytest.raises(InputError, match="NUL|not UTF-8"):
        store_run(db, {case: "pass"})
    assert runs.listed(db) == []
