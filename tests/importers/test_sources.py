"""Folders, archives, standard input, bad files and the limits."""

import gzip
import io
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from reports import Imported, junit, write

from optrack.importers import limits

GOOD = junit({"t.py::test_a": "pass", "t.py::test_b": "fail"})
OUTCOMES = {"t.py::test_a": "pass", "t.py::test_b": "fail"}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def refused(optrack, *arguments):
    reply = optrack("import", *arguments)
    assert reply.code == 2
    assert not Path("results.db").exists()
    return reply.err


def test_every_packaging_of_an_artifact_is_the_same_import(optrack):
    write("reports/python-pytest/a.xml", GOOD)
    write("reports/.env", "AGAMA_VERSION=1222\n")
    write("reports/cmplr_version.txt", "2025.2\n")
    write("reports/warnings.json", "[]")
    first = Imported(optrack, "reports")
    assert (first.outcomes, first.run["stack"]["agama"]) == (OUTCOMES, "1222")
    assert "cmplr_version.txt" in first.reply.err
    archives = [shutil.make_archive("artifact", kind, "reports") for kind in ("zip", "gztar", "tar")]
    nested = write("download", zipped({"a.zip": Path("artifact.zip").read_bytes(), "__MACOSX/._a.xml": b"\0\5"}))
    compressed = write("a.xml.gz", gzip.compress(GOOD.encode()))
    for paths in (*([path] for path in (*archives, nested)), ["reports/.env", compressed], ["reports", "artifact.zip"]):
        assert Imported(optrack, *paths).reply.json["added"] is False
    assert len(optrack("runs", "--json").json["runs"]) == 1


@pytest.mark.parametrize("content", [GOOD.encode(), gzip.compress(GOOD.encode()), zipped({"a.xml": GOOD})], ids=len)
def test_standard_input(content):
    done = subprocess.run([sys.executable, "-m", "optrack", "import", "-"], input=content, capture_output=True)
    assert done.stdout.startswith(b"Imported run 1: 1 pass, 1 fail"), done.stderr


def test_numbered_files_are_read_in_number_order(optrack):
    write("logs/try-2.log", "t.py::test_a FAILED")
    write("logs/try-10.log", "t.py::test_a PASSED")
    assert Imported(optrack, "logs").outcomes == {"t.py::test_a": "pass flaky"}


BAD_FILES = {
    "cut.xml": (GOOD[:-30], "cut-off XML", "incomplete"),
    "cut.log.gz": (gzip.compress(b"t.py::test_c PASSED\n" * 99)[:-12], "damaged", "incomplete"),
    "cut.zip": (zipped({"a.xml": GOOD})[:-30], "damaged", "incomplete"),
    "died.log": ("=== test session starts ===\nt.py ..Fatal Python error", "without its totals", "incomplete"),
    "page.xml": ("<html><body>Sign in</body></html>", "no test results", "complete"),
    "empty.xml": ("", "empty", "complete"),
    "build.log": ("gcc: done\n", "no test results", "complete"),
    "list.log": ("t.py::test_c\nt.py::test_d\n", "no test results", "complete"),
    "wide.log": ("t.py::test_c PASSED".encode("utf-16"), "UTF-16", "incomplete"),
    "nothing.zip": (zipped({"a.png": "x"}), "no JUnit file, CSV file or log", "complete"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_and_nothing_is_stored_unless_it_is_skipped(optrack, name):
    content, cause, status = BAD_FILES[name]
    paths = write("good.xml", GOOD), write(name, content)
    message = refused(optrack, *paths)
    assert name.removesuffix(".gz") in message and cause in message and "--skip-bad" in message
    assert cause in refused(optrack, name, "--skip-bad")
    imported = Imported(optrack, *paths, "--skip-bad")
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, status)
    assert cause in imported.run["warnings"][0]
    assert Imported(optrack, "good.xml").reply.json["added"] == (status == "incomplete")


@pytest.mark.parametrize("given", [["good.xml", "none.xml"], ["."], ["all.zip"]])
def test_a_report_with_no_tests_is_a_warning(optrack, given):
    files = {"good.xml": GOOD, "none.xml": '<testsuites><testsuite name="pytest" tests="0"/></testsuites>'}
    for name, content in {"all.zip": zipped(files)}.items() if given == ["all.zip"] else files.items():
        write(name, content)
    imported = Imported(optrack, *given)
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, "complete")
    assert "none.xml: no test results" in imported.reply.err


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [("build.log", "gcc: done", "complete"), ("coverage.xml", "<coverage/>", "complete"), ("a.xml", "", "incomplete")],
)
def test_an_artifact_may_hold_files_without_results(optrack, name, content, status):
    imported = Imported(optrack, write("all.zip", zipped({"good.xml": GOOD, name: content})))
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, status)
    assert name in imported.run["warnings"][0]


def test_reports_with_no_tests_make_no_run_by_themselves(optrack):
    assert "none.xml: no test results" in refused(optrack, write("none.xml", '<testsuite tests="0"/>'))


def test_a_damaged_archive_is_refused_or_read_right(optrack):
    generator = random.Random(0)
    for archive in (zipped({"é/a.xml": GOOD}), gzip.compress(GOOD.encode(), mtime=0)):
        codes = set()
        for position in range(0, len(archive), 3):
            damaged = archive[:position] + bytes([generator.randrange(256)]) + archive[position + 1 :]
            fresh = "--db", f"{len(archive)}-{position}.db"
            codes.add(code := optrack("import", write("artifact", damaged), *fresh).code)
            if code == 0:
                read = optrack("show", "--json", *fresh).json["results"]
                assert {result["case"]: result["outcome"] for result in read} == OUTCOMES
        assert codes == {0, 2}


def test_missing_path_and_bad_member(optrack):
    assert "nowhere.xml: No such file" in refused(optrack, "nowhere.xml")
    assert "a.zip/b/cut.xml" in refused(optrack, write("a.zip", zipped({"a.xml": GOOD, "b/cut.xml": "<testsuite"})))


def test_archive_paths_are_only_names(optrack, tmp_path):
    write("in/a.zip", zipped({"../escaped.xml": GOOD, f"{tmp_path}/absolute.xml": GOOD}))
    assert Imported(optrack, "in/a.zip").outcomes == OUTCOMES
    assert not [*tmp_path.rglob("*.xml"), *tmp_path.parent.glob("*.xml")]


@pytest.mark.parametrize("entity", ['"ha"', 'SYSTEM "private.txt"'])
def test_entities_are_refused(optrack, entity):
    write("private.txt", "not for the database")
    document = f'<!DOCTYPE testsuite [<!ENTITY e {entity}>]><testsuite><testcase name="t">&e;</testcase></testsuite>'
    assert "entity 'e'" in refused(optrack, write("a.xml", document))


def test_nesting_limits(optrack):
    assert "100 levels of XML" in refused(optrack, write("a.xml", "<testsuite>" * 100_000))
    content = GOOD.encode()
    for _ in range(limits.ARCHIVE_DEPTH):
        content = gzip.compress(content)
    assert "4 levels of archives" in refused(optrack, write("deep.gz", gzip.compress(content)))
    assert Imported(optrack, write("fits.gz", content)).outcomes == OUTCOMES


def test_size_limits(optrack, monkeypatch):
    with open("huge.log", "wb") as sparse:
        sparse.truncate(limits.BYTES + 1)
    assert "4,294,967,296 bytes" in refused(optrack, "huge.log", write("good.xml", GOOD), "--skip-bad")
    assert "one XML tag" in refused(optrack, write("tag.xml", '<testsuite name="' + "x" * (18 << 20)))
    monkeypatch.setattr(limits, "_ALWAYS_ALLOWED", 1000)
    for name, pack in (("a.gz", gzip.compress), ("a.zip", lambda data: zipped({"a.log": data}))):
        assert "bytes unpacked" in refused(optrack, write(name, pack(b" " * (4 << 20))))


@pytest.mark.parametrize(("limit", "unit"), [("FILES", "files"), ("RESULTS", "results"), ("TESTS_IN_A_FILE", "tests")])
def test_count_limits(optrack, monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 1)
    assert f"limit of 1 {unit}" in refused(optrack, write("a.zip", zipped({"a.xml": GOOD, "b.xml": GOOD})))


@pytest.mark.parametrize("element", ['<testcase name="{}"/>', '<testcase classname="{}"/>', '<testsuite name="{}"/>'])
def test_one_name_is_limited(optrack, element):
    report = write("a.xml", f"<testsuites>{element.format('x' * (limits.NAME + 1))}</testsuites>")
    assert "16,000 characters in one name" in refused(optrack, report)


def test_a_testcase_counts_as_several_tags(optrack, monkeypatch):
    monkeypatch.setattr(limits, "pieces_allowed", lambda _: 20_000)
    report = b"<testsuite>" + b'<testcase name="a"/>' * 10_000 + b"</testsuite>"
    assert "lines and XML tags" in refused(optrack, write("a.gz", gzip.compress(report)))


def test_all_names_together_are_limited(optrack, monkeypatch):
    monkeypatch.setattr(limits, "NAME_BYTES", 1000)
    lines = [f"t.py::test_{n}[{'x' * 400}] PASSED\n" for n in range(3)]
    assert "bytes of names" in refused(optrack, write("all.log", "".join(lines)))
    assert "bytes of names" in refused(optrack, *(write(f"{n}.log", line) for n, line in enumerate(lines)))
    assert "bytes of names" in refused(optrack, write("a.xml", junit({"t.py::test_a": "pass"}, f'name="{"x" * 1001}"')))


@pytest.mark.parametrize(("start", "piece"), [(b"", b"\n"), (b"", b"\r"), (b"", b"x\n"), (b"<testsuite>", b"<a/>")])
def test_an_archive_of_tiny_pieces_is_refused_early(optrack, monkeypatch, start, piece):
    monkeypatch.setattr(limits, "_PIECES_ALWAYS_ALLOWED", 1000)
    assert "lines and XML tags" in refused(optrack, write("a.gz", gzip.compress(start + piece * 300_000)))
