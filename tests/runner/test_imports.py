"""What a run imports is a part of its stack."""

import json
import shutil
from pathlib import Path

import pytest
from real import suite, without_optrack, write
from stored import store_run

from optrack.compare.attribution import attribute
from optrack.compare.comparison import compare
from optrack.model.run_options import RunOptions
from optrack.model.stack import full_stack, import_changes
from optrack.model.variant import Variant
from optrack.runner.detect.devices import Device
from optrack.runner.detect.imports import ImportJournal, imported_now
from optrack.runner.detect.stack import Detected
from optrack.runner.detect.suite import Suite
from optrack.store import runs


def install(site, name, version, module, **direct_url):
    write(f"{site}/{module}", "")
    write(f"{site}/{name}-{version}.dist-info/RECORD", f"{module},sha256=x,0\n")
    if direct_url:
        write(f"{site}/{name}-{version}.dist-info/direct_url.json", json.dumps(direct_url))


def found_in(checkout):
    probe = {"path": [str(Path(checkout, folder).absolute()) for folder in ("src", "site")]}
    tests = Path(checkout, "tests").absolute()
    own = Suite(tests, (tests / "test_it.py",))
    return Detected(full_stack({}), Variant(), Device("cpu", "CPU"), (), (), probe, suite=own)


def journal_in(checkout):
    Path("scratch").mkdir(exist_ok=True)
    return ImportJournal(found_in(checkout), Path("scratch").absolute())


def imported(journal, *files):
    with journal.path.open("a") as file:
        file.writelines(f"{Path(name).absolute()}\0" for name in files)
    return journal.read().values


def test_another_checkout_gives_the_same_entries_and_an_edit_changes_one():
    files = ["src/lib/__init__.py", "src/lib/fast.abi3.so", "tools/extra.py", "tests/test_it.py", "site/yaml/main.py"]
    for file in files:
        write(f"one/{file}", "1")
    install("one/site", "Py_YAML", "6.0", "yaml/main.py")
    recorded = imported(journal_in("one"), *(f"one/{file}" for file in files), write("scratch/kernel.py", ""))
    assert set(recorded) == {"lib/__init__.py", "lib/fast.abi3.so", "../tools/extra.py", "py-yaml"}
    shutil.copytree("one", "else/where")
    assert imported_now(recorded, found_in("else/where")) == recorded and recorded["py-yaml"] == "6.0"
    write("one/src/lib/fast.abi3.so", "2")
    Path("one/tools/extra.py").unlink()
    changes = import_changes(recorded, imported_now(recorded, found_in("one")))
    assert set(changes) == {"import.lib/fast.abi3.so", "import.../tools/extra.py"}


def test_an_editable_install_has_its_version_and_its_files():
    url = Path("project").absolute().as_uri()
    install("one/site", "lib", "0.1", "__editable___lib_finder.py", url=url, dir_info={"editable": True})
    journal = journal_in("one")
    assert imported(journal, "one/site/__editable___lib_finder.py") == {}
    assert set(imported(journal, write("project/lib/core.py", ""))) == {"lib", "lib/core.py"}


def test_a_package_that_is_rebuilt_or_hidden_under_one_version_has_changed():
    install("one/site", "lib", "0.1", "lib.py", url="file:///project", dir_info={})
    built = imported(journal_in("one"), "one/site/lib.py")
    write("one/site/lib-0.1.dist-info/RECORD", "lib.py,sha256=y,0\n")
    rebuilt = imported_now(built, found_in("one"))
    assert built["lib"].startswith("0.1+local.") and rebuilt["lib"].startswith("0.1+local.") and built != rebuilt
    write("one/src/lib.py", "")
    assert imported_now(built, found_in("one")) == {"lib": "missing"}


def test_a_large_package_is_one_entry_whichever_part_is_imported():
    files = [write(f"one/src/big/{name}.py", "") for name in ("__init__", *range(99))]
    small = imported(journal_in("one"), *files[:2])
    files.append(write("one/src/big/more.py", ""))
    large = imported(journal_in("one"), *files)
    assert list(large) == ["big/"] and list(import_changes(small, large)) == ["import.big/"]
    files[50].write_text("edited")
    assert imported_now(large, found_in("one")) != large


def test_an_edit_in_the_middle_of_a_run_equals_neither_version():
    journal = journal_in("one")
    before = imported(journal, write("one/src/lib.py", "1"))
    mixed = imported(journal, write("one/src/lib.py", "2"))
    assert before != mixed != imported_now(mixed, found_in("one"))


@pytest.mark.parametrize(
    ("old", "new", "driver", "sentence"),
    [
        ({"a.py": "1", "b.py": "1"}, {"a.py": "2", "b.py": "2"}, "1", "Follows an edit of a.py, b.py (the only thing"),
        ({"a.py": "1", "x": "1"}, {"a.py": "2", "x": "2"}, "2", "the driver, an edit of a.py or the package x"),
        ({"x": "1"}, {"x": "1"}, "2", "the driver (the only thing that changed)"),
        ({"x": "1"}, {"x": "1", "y": "1"}, "2", "the driver (the only recorded cause, but only run 2 imported y"),
        ({"x": "1", "y": "1"}, {"x": "1"}, "2", "the driver (the only recorded cause, but only run 1 imported y"),
        ({}, {"x": "1"}, "2", "the driver (the only recorded cause, but run 1 has no imports on record"),
    ],
)
def test_attribution_names_what_was_imported(db, old, new, driver, sentence):
    base = store_run(db, {"abs:float32:0": "pass"}, {"driver": "1"}, options=RunOptions(imported=old))
    run = store_run(db, {"abs:float32:0": "crash"}, {"driver": driver}, options=RunOptions(imported=new))
    assert sentence in attribute(db, base, run, compare(db, base, run).flips).sentence


@pytest.mark.workers
def test_imports_outlast_a_crash_and_are_held_to_in_a_resume(optrack, db, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    write("src/of_child.py", "")
    write("src/crashing.py", "import os; os.abort()")
    arguments = suite("""
        def test_a():
            subprocess.run([sys.executable, "-c", "import of_child"], check=True)
            import crashing
    """)
    assert optrack("run", *arguments, "-j1").code == 1
    recorded = runs.get(db, 1).options.imported
    assert recorded["pytest"] == pytest.__version__
    assert {name for name in recorded if "." in name} == {"crashing.py", "of_child.py"}
    runs.update(db, 1, complete=False)
    assert optrack("run", "--resume", 1).code == 1
    runs.update(db, 1, complete=False)
    write("src/of_child.py", "edited = True")
    refused = optrack("run", "--resume", 1)
    assert refused.code == 2 and "of_child.py" in refused.err


@pytest.mark.workers
def test_a_toggle_is_blamed_only_if_something_reads_it(optrack, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    write("src/lib.py", "import os; broken = os.getenv('TRITON_OURS')")
    arguments = (*suite("def test_a(): import lib; assert not lib.broken"), "-j1")
    optrack("run", *arguments)
    optrack("run", *arguments, "--env", "TRITON_OURS=1", "--env", "TRITON_NOBODYS=1")
    said = optrack("flips", 1, 2).out
    assert "Follows the toggle TRITON_OURS (the only change but for a toggle that nothing reads)" in said
    assert "TRITON_OURS has no effect" not in said


@pytest.mark.workers
def test_the_old_name_of_a_split_toggle_sets_the_new_ones(optrack, db):
    arguments = suite("""
        def test_a():
            pytest.fail("<" + "".join(os.environ["TRITON_INTEL_PREDICATED_" + op] for op in ("LOAD", "STORE")) + ">")
    """)
    ran = optrack("run", *arguments, "-j1", "--env", "TRITON_INTEL_PREDICATED=0")
    assert "<00>" in ran.out and "<00>" in without_optrack(optrack, "test_it.py::test_a")
    assert runs.get(db, 1).variant == Variant({"TRITON_INTEL_PREDICATED": "0"})
    runs.update(db, 1, complete=False)
    assert optrack("run", "--resume", 1).code == 1


def test_an_edit_is_not_called_the_same_stack(optrack, db):
    for value in "12":
        store_run(db, {"abs:float32:0": "pass"}, purpose="check", options=RunOptions(imported={"a.py": value}))
    said = optrack("flips", 1, 2).out
    assert "a.py: 1 → 2" in said and "The stack is the same" not in said
