"""What is said of an upgrade that breaks nothing. The edits are those from torch 2.13 to 2.14."""

from pathlib import Path

import pytest
from kernel_runs import kernel, recompiled
from stored import attempt, store_run
from tui.driver import SMALL, asynchronous, tui

from optrack import Database
from optrack.compare import effects
from optrack.kernels.hashing import stage_hash
from optrack.model.cases import Case
from optrack.model.findings import Diagnosis
from optrack.model.results import Artifact, Inputs
from optrack.present.reports.write import write_report

OLD = """import torch
assert_size_stride = torch._C._dynamo.guards.assert_size_stride
kernel = async_compile.cpp_pybinding(['float*'], r'''
{}
''')
def call(args):
    assert_size_stride(primals_1, (5, 5), (5, 1), 'input')
    kernel(primals_1)
"""
NEW = OLD.replace("kernel =", "grouped = torch._C._dynamo.guards.assert_size_stride_grouped\nkernel =").replace(
    "    assert_size_stride(primals_1,", "    assert_size_stride_grouped((primals_1, ),"
)
EXPM1, ELU, ADD, COS = (f"{op}:float32:0" for op in ("expm1", "elu", "add", "cos"))


def built(wrapper, code, binary=1, way="pass", bits=1, inputs=Inputs(1, "f32[5]"), **fields):  # noqa: B008
    source = wrapper.format(code).encode()
    stages = Artifact("graph0", "source", stage_hash("source", source), source), Artifact("k", "binary", binary)
    return attempt("", way, artifacts=stages, output_hash=bits, inputs=inputs, **fields)


@pytest.fixture
def upgraded(db):
    before = {
        EXPM1: built(OLD, "auto tmp1 = tmp0.exp() - decltype(tmp0)(1);", error_ratio=0.008),
        ELU: built(OLD, "auto tmp6 = tmp0 * tmp5;\nauto tmp7 = tmp6.exp() - decltype(tmp6)(1);"),
        ADD: built(OLD, "auto tmp2 = tmp0 + tmp1;"),
        COS: built(OLD, "auto tmp1 = tmp0.cos();"),
    }
    after = {
        EXPM1: built(NEW, "auto tmp1 = tmp0.expm1();", 2, bits=2, error_ratio=0.0),
        ELU: built(NEW, "auto tmp4 = tmp0.expm1();", 3),
        ADD: built(NEW, "auto tmp2 = tmp0 + tmp1;"),
        COS: built(NEW, "auto tmp1 = tmp0.cos();", bits=2, inputs=Inputs(2, "f32[7]")),
    }
    store_run(db, before)
    store_run(db, after, {"torch": "2.14.0"})


def test_cases_are_grouped_by_the_change_that_they_share_without_the_boilerplate(upgraded, optrack):
    flips = optrack("flips")
    assert flips.out[flips.out.index("What else") :].splitlines() == [
        "What else changed: the output bits of 1 passing case, the inputs of 1 passing case",
        "  2 cases of expm1 and elu with the same change of the Inductor source; 1 gives other bits",
        "    - auto tmp1 = tmp0.exp() - decltype(tmp0)(1);",
        "    + auto tmp1 = tmp0.expm1();",
        "    … and other changes in 1 of them",
        f"    {EXPM1}  error 0.8% → 0.0% of tolerance",
        f"    also {ELU}",
        "  1 case of cos with other inputs, so that outputs cannot be compared",
        f"    {COS}  f32[5] → f32[7]",
        "  1 case of add with the same kernels, and other boilerplate in the wrapper",
        f"    {ADD}",
        "",
        "OK: no new regression",
    ]
    for format in ("md", "html"):
        report = optrack("report", "--format", format).out
        assert "+ auto tmp1 = tmp0.expm1();" in report and COS in report and "assert_size_stride" not in report
    document = optrack("flips", "--json").json
    assert document["flips"] == [] and [(e["first_diff"], e["drifted"]) for e in document["effects"]] == [
        ("source", [EXPM1]),
        ("inputs", []),
        ("boilerplate", []),
    ]


@pytest.mark.parametrize(("way", "first"), [("mismatch", "binary"), ("exception", "source")])
def test_boilerplate_is_the_first_difference_only_of_what_raised(db, optrack, way, first):
    store_run(db, {ADD: built(OLD, "add")})
    store_run(db, {ADD: built(NEW, "add", 2, way)})
    assert optrack("flips", "--json").json["flips"][0]["first_diff"] == first


def test_past_the_most_that_are_read_the_rest_are_counted_and_what_drifted_is_read_first(upgraded, monkeypatch):
    monkeypatch.setattr(effects, "MOST_READ", 2)
    with Database() as opened:
        review = opened.compare()
    found = {case: view.effect.stage for view in review.effects for case in view.effect.cases}
    assert (len(found), found[EXPM1], found[COS]) == (4, "source", "inputs") and "not read" in found.values()


def test_kernels_that_grew_alike_share_a_row_and_the_page_has_every_one(db, optrack):
    for growth in (0, 384):
        recompiled(db, [kernel(f"k{n}", 1000 * n + growth * (1 if n < 9 else n)) for n in range(1, 20)])
    out, page = optrack("flips").out, optrack("report", "--format=html").out
    assert "8 kernels in each, code grew by 384 bytes" in " ".join(out.split()) and "+6 more kernels" in out
    assert all(f"kernel/k{n}@" in page for n in range(1, 20)) and "optrack kernels" not in page


def test_the_page_has_the_trend_and_links_to_the_tickets_that_were_written(db):
    for way in ("pass", "pass", "crash"):
        store_run(db, {ADD: way, COS: "pass"})
    with Database() as opened:
        written = Diagnosis(Case(ADD), (), (), Path("job/tickets/add #0/ticket.md").absolute())
        page = write_report([opened.compare()], "html", Path("job/report.html"), diagnoses=[written])
    assert 'href="./tickets/add%20%230/ticket.md"' in page
    assert "1 failing now, and 0 in run 2" in page and page.count('class="bar"') == 6


@asynchronous
async def test_the_tui_tells_it(upgraded, db):
    async with tui(db.path, size=SMALL) as user:
        assert user.pane("flips") == ["▌ What else changed"] and "+ auto tmp1 = tmp0.expm1();" in user.pane("detail")
