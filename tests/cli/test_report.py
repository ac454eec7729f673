import csv
import html
import io
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from stored import add_known, attempt, store_run

from optrack.compare.comparison import compare
from optrack.model.known import KnownIssue
from optrack.model.results import Mismatch
from optrack.present.markdown_syntax import GITHUB_LIMIT
from optrack.present.reports import FORMATS
from optrack.present.reports import html as optrack_html
from optrack.present.reports.write import render
from optrack.present.review import Review

EVIL = "=1+1 </script></pre><img src=x onerror=alert(1)> ``` | [a](b) @someone {{ 7 * 7 }} ]]> \"'&"
WRONG = attempt("", "mismatch", message="Not close!", mismatch=Mismatch(6, 1674, 8.25, 1.0))
WEEKS = {
    "_chunk_cat:float64:7": ("pass", WRONG),
    "_chunk_cat:float32:7": ("pass", "pass"),
    "cumsum:int64:0": ("pass", attempt("", "crash", message="SIGSEGV")),
    "lerp:float16:0": ("pass", WRONG),
    "sort:int64:0": ("crash", "pass"),
    "addbmm:float16:1": (WRONG, WRONG),
    "sum:float32:0": (["pass", "crash"], ["pass", "crash"]),
    "mm:int32:0": ("pass", None),
}


@pytest.fixture
def story(db):
    add_known(db, KnownIssue("lerp", "https://example.org/1"))
    store_run(db, {case: symptoms[0] for case, symptoms in WEEKS.items()})
    store_run(db, {case: symptoms[1] for case, symptoms in WEEKS.items() if symptoms[1]}, stack={"driver": "1.6.200"})


@pytest.fixture
def hostile(db):
    case = f"a.py::t[{EVIL}]"
    add_known(db, KnownIssue("b.py", "javascript:alert(1)"))
    store_run(db, {case: "pass", "b.py::t": "pass"})
    failed = attempt("", "exception", message=f"{EVIL}\n```\n\x1b[31m\0\ufffe")
    fields = {"label": EVIL, "stack": {"driver": EVIL + "\x01"}, "env": {"TRITON_X": EVIL}, "warnings": (EVIL,)}
    store_run(db, {case: failed, "b.py::t": failed}, **fields)
    return case


def review(db, outcomes, **fields):
    base = store_run(db, dict.fromkeys(outcomes, "pass"), **fields)
    return Review(db, compare(db, base, store_run(db, outcomes, **fields)))


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_markdown_leads_with_the_verdict(optrack, story):
    reply = optrack("report", 1, 2, "--format", "md")
    assert reply.code == 0
    assert re.findall(r"(?m)^#+ (.*)", reply.out) == [
        "FAIL: 2 regressed, 1 vanished",
        *("What changed", "Regressions", "Known issues", "Fixes", "Other changes", "Standing failures"),
        "Tickets",
    ]
    for words in ("`driver: 1.6.100 → 1.6.200`", "(float64 only)", "Follows the driver", "<https://example.org/1>"):
        assert words in reply.out
    assert "| `_chunk_cat:float64:7` | pass | mismatch |  | 6 of 1,674 wrong, by up to 8.25 |" in reply.out


@pytest.mark.parametrize(("variants", "value"), [(1, "1"), (8, "1"), (1, "ü" * 40_000)], ids=["one", "many", "long"])
def test_markdown_fits_githubs_limit_and_says_what_it_left_out(db, variants, value):
    outcomes = {f"a.py::t{n}[{'ü' * 300}]": attempt("", "oom", message=f"E{n % 50} {'x ' * 900}") for n in range(150)}
    text = render([review(db, outcomes, env={"TRITON_X": value})] * variants, "md")
    assert len(text.encode()) <= GITHUB_LIMIT
    assert "FAIL: 150 regressed" in text and re.search(r"\+\d+ more clusters with \d+ cases", text)
    assert len(re.findall("(?m)^```", text)) % 2 == 0


def test_junit_is_red_for_what_fails_the_check_and_green_only_for_passes(optrack, story):
    root = ElementTree.fromstring(optrack("report", "--format", "junit").out)
    marks = {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}
    assert marks == {
        **dict.fromkeys(["_chunk_cat:float64:7", "cumsum:int64:0", "mm:int32:0"], ["failure"]),
        **dict.fromkeys(["lerp:float16:0", "addbmm:float16:1", "sum:float32:0"], ["skipped"]),
        **dict.fromkeys(["has a verdict", "_chunk_cat:float32:7", "sort:int64:0"], []),
    }
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["9", "3", "0", "3"]
    assert "known issue https://example.org/1" in root.find(".//*[@name='lerp:float16:0']/skipped").get("message")
    assert "optrack run _chunk_cat:float64:7" in root.find(".//failure").text


def test_csv_has_every_flip_and_standing_failure(optrack, story):
    table = rows(optrack("report", "--format", "csv").out)
    assert [(row["op"], row["change"], row["blocking"]) for row in table] == [
        ("_chunk_cat", "regressed", "true"),
        ("cumsum", "regressed", "true"),
        ("mm", "vanished", "true"),
        ("lerp", "regressed", "false"),
        ("sum", "flaky", "false"),
        ("sort", "fixed", "false"),
        ("addbmm", "standing", "false"),
    ]
    assert (table[0]["mismatch_count"], table[0]["max_abs"], table[3]["known"]) == (
        "6",
        "8.25",
        "https://example.org/1",
    )


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_is_green_without_a_verdict(db, format):
    good, short = review(db, {"a:bool:0": "pass"}), review(db, {"a:bool:0": "pass"}, complete=False)
    assert "no verdict" not in render([good], format).lower()
    for text in (render([short], format), render([], format), render([good], format, ["run 9 has no baseline"])):
        assert "no verdict" in text.lower()
        assert format != "junit" or ElementTree.fromstring(text).get("errors") == "1"


def test_several_variants_share_one_report_worst_first(db):
    reviews = [review(db, {"a:bool:0": symptom}, env={"TRITON_X": symptom}) for symptom in ("pass", "crash")]
    text = render(reviews, "md")
    assert text.startswith("## FAIL in 1 of 2 runs\n\n- TRITON_X=crash on Arc B580")
    assert render(reviews, "html").count("<article") == 2
    tests = ElementTree.fromstring(render(reviews, "junit")).iter("testcase")
    assert len({(test.get("classname"), test.get("name")) for test in tests}) == 4


def test_text_stays_text_in_markdown(optrack, hostile):
    rendered = MarkdownIt("commonmark").enable("table").render(optrack("report").out)
    assert not re.search("<(img|a|script)|</script", rendered)
    assert hostile in html.unescape(rendered)
    assert "@someone" not in re.sub(r"(?s)<code.*?</code>", "", rendered)


def test_text_stays_text_in_junit_and_csv(optrack, hostile):
    root = ElementTree.fromstring(optrack("report", "--format", "junit").out)
    assert root.find(".//failure/..").get("name") == hostile and root.find(".//failure").text.startswith(EVIL)
    table = rows(optrack("report", "--format", "csv").out)
    assert table[0]["case"] == hostile and table[0]["message"].startswith(f"'{EVIL}")
    assert not any(cell.startswith("=") for row in table for cell in row.values())


def test_the_page_stands_alone_and_text_stays_text(optrack, hostile):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(optrack("report", "--format", "html").out)
    assert [tag for tag, _ in tags].count("script") == 1
    assert not [name for _, attributes in tags for name in attributes if name in ("src", "href") or name[:2] == "on"]
    assert hostile in texts and "\x01" not in "".join(texts)


def test_a_page_past_its_limit_keeps_small_clusters_whole(db, monkeypatch):
    monkeypatch.setattr(optrack_html, "MOST_ROWS", 50)
    outcomes = {f"sum:bool:{n}": "crash" if n > 1 else "oom" for n in range(102)}
    text = render([review(db, outcomes)], "html")
    assert (text.count('data-symptom="oom"'), text.count('data-symptom="crash"')) == (2, 48)
    assert "+52 more cases" in text


USER = """<iframe src="report.html"></iframe><script>
onload = () => {
  const page = frames[0].document, fields = page.forms[0].elements, seen = [];
  const cases = [...page.querySelectorAll(".case th")];
  const look = () => seen.push(cases.filter(cell => cell.offsetParent).map(cell => cell.innerText));
  const enter = (name, value) => {
    fields[name].value = value;
    fields[name].dispatchEvent(new Event("input", {bubbles: true}));
    look();
  };
  enter("change", "regressed"), enter("dtype", "float16");
  fields.clear.click(), look();
  enter("text", "sigsegv CUMSUM"), enter("symptom", "mismatch");
  page.querySelector('.map [data-op="addbmm"]').click(), look();
  document.title = JSON.stringify(seen);
};
</script>"""


@pytest.mark.tools
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_filters_and_the_map_in_a_real_browser(optrack, story, tmp_path):
    optrack("report", "-o", "report.html")
    Path("user.html").write_text(USER)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", f"file://{tmp_path}/user.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = [
        [case.partition(":")[0] for case in cases] for cases in json.loads(re.search("<title>(.*)</title>", dom)[1])
    ]
    everything = ["_chunk_cat", "cumsum", "mm", "lerp", "sort", "sum", "addbmm"]
    assert seen == [["_chunk_cat", "cumsum", "lerp"], ["lerp"], everything, ["cumsum"], [], ["addbmm"]]


@pytest.mark.parametrize(
    ("name", "start"), [("r.MD", "## FAIL"), ("new/r.html", "<!doctype"), ("r.xml", "<?xml"), ("r.csv", "case,")]
)
def test_the_suffix_chooses_the_format(optrack, story, name, start):
    reply = optrack("report", "-o", name, "--json")
    assert (reply.code, reply.json["file"]) == (0, name)
    assert Path(name).read_text(encoding="utf-8").lstrip().startswith(start)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "r.pdf"], "end it in .md"),
        (["-o", ".", "--format", "md"], "it is a folder"),
        (["-o", "results.db/r.md"], "is not a folder"),
        (["-o", "r" * 300 + ".md"], "Cannot write the report"),
        (["-o", "results.db", "--format", "md"], "is the database"),
        (["1", "9", "-o", "r.md"], "no run 9"),
    ],
)
def test_a_wrong_request_writes_nothing(optrack, db, story, flags, words):
    reply = optrack("report", *flags)
    assert (reply.code, words in reply.err) == (2, True)
    assert not list(Path().glob("r.*")) and optrack("flips").code == 1


def test_a_report_that_cannot_be_written_whole_leaves_the_last_one(story, optrack):
    report = Path("out/week.html")
    assert optrack("report", 1, 1, "-o", report).code == 0
    report.chmod(0o640)
    last = report.read_bytes()
    # Past this size a write fails, as on a full disk.
    limited = (
        "import optrack, resource; db = optrack.Database(); review = db.compare(1, 2); db.report(review);"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); db.report(review, '{report}')"
    )
    failed = subprocess.run([sys.executable, "-B", "-c", limited], capture_output=True, text=True)
    assert "File too large" in failed.stderr
    assert (list(report.parent.iterdir()), report.read_bytes()) == ([report], last)
    assert optrack("report", 1, 2, "-o", report).code == 0
    assert (report.read_bytes() != last, report.stat().st_mode & 0o777) == (True, 0o640)
    (link := Path("link.html")).symlink_to(report)
    optrack("report", 1, 1, "-o", link)
    assert (link.is_symlink(), report.read_bytes()) == (True, last)
