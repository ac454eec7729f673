"""What every view says of numbers, on the model harness's files."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from reports import write
from stored import attempt, store_run
from tui.driver import SMALL, asynchronous, tui

from optrack import Database, PrunePolicy
from optrack.present.reports import FORMATS

BERT, TIMM = "huggingface/amp/training/performance", "timm_models/amp/training/performance"
MODELS = {"huggingface": {"Bert": 100, "T5": 50}, "timm_models": {"vit": 10, "resnet": 20}}


def week(optrack, number, slower, eager=1, compile_s=20, **stack):
    for suite, models in MODELS.items():
        rows = ["dev,name,batch_size,speedup,abs_latency,compilation_latency,calls_captured"]
        for name, ms in models.items():
            now = ms * slower.get(name, 1)
            rows.append(f"xpu,{name},8,{2 * ms * eager / now},{now},{compile_s if name == 'T5' else 20},{number}")
        write(f"w{number}/inductor_{suite}_amp_training_xpu_performance.csv", "\n".join(rows))
    fields = (f"--stack={name}={value}" for name, value in {"torch": "2.13", "triton": "3.6", **stack}.items() if value)
    assert optrack("import", f"w{number}", *fields).code == 0


@pytest.fixture
def steady(optrack):
    for number in range(5):
        week(optrack, number, {}, driver=1 + number // 3)
    return lambda *arguments, **stack: week(optrack, 5, *arguments, **{"driver": 2, **stack})


def test_every_view_leads_with_each_suites_mean_and_its_worst_cases(optrack, steady):
    steady({"Bert": 1.44, "vit": 1.02}, triton="3.7", compile_s=30)
    out = re.sub(" +", " ", optrack("flips").out)
    assert out[out.index("Speed") : out.index(" The plots")].splitlines() == [
        "Speed: 10.1% slower, by the geometric mean of 4 cases",
        f" ▁▁▁▁▁█ 20.0% slower {BERT} 2 cases, 1 slower; eager is the same",
        " ▁▁▁▁▁█ 44.0% slower Bert latency 100 → 144 ms",
        f" ▄▄▄▄▄▅ 1.0% slower {TIMM} 2 cases; eager is the same",
        " ▄▄▄▄▄▅ 2.0% slower vit latency 10 → 10.2 ms; within its noise",
        " ·····^ triton changed in run 6: 3.6 → 3.7",
        " ···^·· driver changed in run 4: 1 → 2",
    ]
    assert f"{BERT}::Bert 100 ms → 144 ms 44.0% slower" in out and "pass → pass" not in out
    remark = f"Compile time grew in {BERT}::T5: 20 → 30 s (+50.0%)."
    reports = {name: optrack("report", "--format", name).out for name in FORMATS}
    assert all(remark in text and "10.1% slower" in text for text in (out, *map(reports.get, ("md", "html", "junit"))))
    rows = csv.DictReader(io.StringIO(reports["csv"]))
    assert [(row["case"], row["change"], row["measure"], row["percent_worse"]) for row in rows] == [
        (BERT, "geometric mean", "", "20.0"),
        (TIMM, "geometric mean", "", "1.0"),
        (f"{BERT}::T5", "moved", "compile_s", "50.0"),
        (f"{BERT}::Bert", "slower", "latency_ms", "44.0"),
    ]
    properties = ElementTree.fromstring(reports["junit"]).iter("property")
    assert {(f"percent slower: {BERT}", "20.00"), ("latency_ms", "144.0")} < {(*p.attrib.values(),) for p in properties}
    numbers = optrack("flips", "--json").json["numbers"]
    assert [(each["suite"], round(each["percent"])) for each in numbers["suites"]] == [(BERT, 20), (TIMM, 1)]
    assert numbers["cases"][f"{TIMM}::vit"][0]["after"] == 10.2


def test_a_plot_in_the_page_has_a_dot_for_each_run_and_a_line_for_each_change(optrack, steady):
    steady({"Bert": 1.44}, triton="3.7<b>")
    plot = ElementTree.fromstring(re.findall("(?s)<svg.*?</svg>", optrack("report", "--format=html").out)[1])
    *before, today = dots = plot.findall("circle")
    assert len(dots) == 6 and all(float(today.get("cy")) < float(dot.get("cy")) for dot in before)
    assert today.findtext("title").endswith(": 144 ms\ntriton 3.6 → 3.7<b>")
    assert [path.get("class") for path in plot.findall("path")] == ["band", "mark", "mark"]


@pytest.mark.parametrize(
    ("stack", "words", "is_host"),
    [
        ({}, "nothing in the stack has changed. This looks like a slow host", True),
        ({"triton": "3.7"}, "eager does not use what changed (the Triton commit)", True),
        ({"driver": 3}, "suspect the machine as well as what changed (the driver)", False),
        ({"torch": None}, "do not say whether torch has changed", False),
    ],
)
def test_a_slow_host_is_called_one_only_if_no_change_accounts_for_it(optrack, steady, stack, words, is_host):
    steady(dict.fromkeys(("Bert", "T5", "vit", "resnet"), 1.2), 1.2, **stack)
    flips = optrack("flips")
    assert (flips.code, words in flips.out, "Follows" in flips.out) == (1, True, False)
    assert flips.out.endswith("FAIL: 4 slower" + "; the host looks slow" * is_host + "\n")
    assert optrack("flips", "--json").json["numbers"]["slow_host"] == is_host


@pytest.mark.parametrize(
    ("stack", "words"), [([], "whether Triton has changed"), (["--stack=triton=3.6"], "slow host")]
)
def test_a_benchmark_report_does_not_clear_the_triton_that_it_does_not_name(optrack, stack, words):
    for tflops in (100, 80):
        rows = [f"{{}},{tflops},gemm{n},triton,2.13" for n in range(10)]
        report = write(f"{tflops}.csv", "\n".join(["params,tflops,benchmark,compiler,torch_version", *rows]))
        assert optrack("import", report, *stack).code == 0
    assert words in optrack("flips").out
    assert optrack("flips", "--json").json["numbers"]["slow_host"] == bool(stack)


def test_a_case_that_has_not_moved_still_has_its_figure(db, optrack):
    for _ in range(2):
        store_run(db, {"gemm::M=1": attempt("", "pass", measures={"tflops": 200})})
    assert "throughput 200 → 200 TFLOP/s" in optrack("flips").out


def test_plots_reach_past_pruned_runs_and_outlive_the_database(optrack, steady):
    steady({"Bert": 1.44})
    with Database() as db:
        db.prune(db.plan_pruning(PrunePolicy(runs=(1, 2, 3), force=True)))
        review = db.compare()
    assert "| `▁▁▁▁▁█` | 44.0% slower | ↳ `Bert` |" in db.report(review, format="md")
    history = optrack("history", f"{BERT}::Bert").out
    assert "▁▁▁▁▁█  latency: last 144 ms, least 100 ms, most 144 ms" in history and "···^··  driver changed" in history
    assert re.search(r"eager's latency +200 ms", optrack("show", "latest", f"{BERT}::Bert").out)


@asynchronous
async def test_the_tui_opens_on_the_speed_and_plots_a_slower_case(db, steady):
    steady({"Bert": 1.44})
    async with tui(db.path, size=SMALL) as user:
        assert user.pane("flips")[0] == "▌ Speed: 9.5% slower"
        assert "▁▁▁▁▁█ 44.0% slower Bert: latency 100 → 144 ms" in user.pane("detail")
        await user.press("j", "j")
        assert "▁▁▁▁▁█ latency: last 144 ms, least 100 ms, most 144 ms" in user.pane("detail")


def test_an_error_is_told_once_it_has_grown_tenfold_and_less_throughput_is_slower(db, optrack):
    for tflops, small, large in ((200, 0.001, 0.001), (100, 0.009, 0.012)):
        measures = {"gemm::M=1": {"tflops": tflops}, "a.py::0": {"error": small}, "a.py::1": {"error": large}}
        store_run(db, {case: attempt("", "pass", measures=each) for case, each in measures.items()})
    out = re.sub(" +", " ", optrack("flips").out)
    assert "█▁ 100.0% slower gemm::M=1 throughput 200 → 100 TFLOP/s" in out
    assert "Error grew tenfold or more in a.py::1: 0.001 → 0.012" in out and "a.py::0" not in out
