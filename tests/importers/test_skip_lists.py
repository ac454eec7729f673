import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import write

from optrack.compare.skips import Skip
from optrack.importers.entries import as_issue
from optrack.importers.skip_lists import SIZE_LIMIT, parse_skip_list
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.known import KnownIndex
from optrack.present.skip_lists import FORMATS, write_skip_list

TRITON = """unit/test_a.py::test_first

# Wrong on this GPU: https://example.org/1, and also https://example.org/2.
# test_dot
unit/test_a.py::test_dot[r".*-int8"]@regexp

unit\\test_a.py::test_op[* # x]
# no ticket yet
test_bare  # https://example.org/3
unit/test_a.py::TestB::test_c
"""
XPU_OPS = """### Describe the bug

See https://example.org/ci/job for the log.

Cases:
op_ut,third_party.torch-xpu-ops.test.xpu.test_ops_xpu.TestCommonXPU,test_out_add_xpu_float32
~~op_ut,third_party.torch-xpu-ops.test.xpu.test_ops_xpu.TestCommonXPU,test_fixed_xpu~~
upstream_inductor,test.inductor.test_torchinductor_opinfo.TestInductorOpInfoXPU,test_comprehensive_std_xpu_float64
op_ut,test_decomp_xpu.TestDecompXPU,test_comprehensive_std_xpu_float64

### Log
op_ut,test_other.TestOther,test_only_mentioned
"""
TITLES = """DISABLED test_comprehensive___rmod___xpu_int32 (__main__.TestInductorOpInfoXPU) https://example.org/4
Platforms: xpu
It fails on main: https://example.org/ci/job
# DISABLED test_plain (__main__.TestFoo)
"""
DISABLED = {
    "test_comprehensive_cat (__main__.TestInductorOpInfo)": ["https://example.org/5", []],
    "test_a (__main__.TestFoo)": ["https://example.org/6", ["linux", "xpu"]],
    "test_b (__main__.TestFoo)": ["https://example.org/7", ["xpu", "rocm", "mac"]],
    "test_c (__main__.TestFoo)": ["https://example.org/8", ["mac", "asan"]],
}
LISTS = {
    "triton": (
        TRITON,
        [
            ("unit/test_a.py::test_first", "T", None),
            ('unit/test_a.py::test_dot[r".*-int8"]@regexp', "https://example.org/1", None),
            (r'unit/test_a.py::test_op[r"\*\ \#\ x$"]@regexp', "https://example.org/1", None),
            ("test_bare", "https://example.org/3", None),
            ("unit/test_a.py::TestB::test_c", "T", None),
        ],
    ),
    "xpu-ops": (
        XPU_OPS,
        [
            ("third_party/torch-xpu-ops/test/xpu/test_ops_xpu.py::TestCommonXPU::test_out_add_xpu_float32", "T", None),
            ("std:float64", "T", "xpu"),
            ("test_decomp_xpu.py::TestDecompXPU::test_comprehensive_std_xpu_float64", "T", None),
        ],
    ),
    "titles": (TITLES, [("__rmod__:int32", "https://example.org/4", "xpu"), ("TestFoo::test_plain", "T", None)]),
    "json": (
        json.dumps(DISABLED, indent=1),
        [
            ("cat", "https://example.org/5", None),
            ("TestFoo::test_a", "https://example.org/6", None),
            ("TestFoo::test_b", "https://example.org/7", "xpu"),
            ("TestFoo::test_b", "https://example.org/7", "AMD"),
        ],
    ),
}


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff" + text.replace("\n", " \r\n"), "```text\n{}\n```".format],
    ids=["clean", "windows", "fenced"],
)
@pytest.mark.parametrize("name", LISTS)
def test_each_format(optrack, name, saved):
    text, expected = LISTS[name]
    reply = optrack("known", "import", write("list", saved(text)), "--issue", "T", "--json")
    assert [(issue["pattern"], issue["issue"], issue["device"]) for issue in reply.json["known"]] == expected
    assert optrack("known", "import", "list", "--issue", "T", "--json").json["added"] == 0
    assert len(optrack("known", "list", "--json").json["known"]) == len(expected)


def test_what_is_left_out_or_has_no_ticket_is_told(optrack):
    reply = optrack("known", "import", write("a.md", XPU_OPS), write("b.json", json.dumps(DISABLED)), write("c", ""))
    assert "struck out: third_party" in reply.out and "for other platforms: TestFoo::test_c" in reply.out
    assert "no ticket link for 3 entries" in reply.err and "no entry in c" in reply.err
    assert "skip list a.md" in optrack("known", "list").out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t.py::test_a\nsome prose", "bad: line 2: 'some prose' is not"),
        ('t.py::test_a[r"("]@regexp', "bad: line 1: not a regular expression"),
        ("t.py::test_a[x]@regexp", "bad: line 1: @regexp needs"),
        ("Cases:\nop_ut;m.C;test_a", "bad: line 2"),
        ('{"test_a (m.C)": "url"}', "[url, [platforms]]"),
        ('{"a":' * 100_000, "broken JSON"),
        ("t.py::test_a".encode("utf-16"), "UTF-16"),
        ("#" * (SIZE_LIMIT + 1), "at most"),
    ],
    ids=range(8),
)
def test_a_bad_list_stores_nothing(optrack, text, cause):
    reply = optrack("known", "import", write("good", TRITON), write("bad", text))
    assert reply.code == 2 and cause in reply.err
    assert not Path("results.db").exists()


seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(
    st.sampled_from(list(FORMATS)), st.text('ab*?[]-#, .:\\"~`', max_size=8), st.sampled_from([None, "https://x.org/1"])
)
def test_what_is_written_reads_back_as_that_test_and_no_other(name, parameters, ticket):
    test = "a/test_b.py::TestC::test_d" + (f"[{parameters}]" if parameters else "")
    text, left_out = write_skip_list([Skip(test, ticket, "a cause at https://x.org/2")], name, "xpu")
    issues = [as_issue(entry, "none") for entry in parse_skip_list(text)]
    assert [issue.issue for issue in KnownIndex(issues).naming(test)] == ([] if left_out else [ticket or "none"])
    assert bool(left_out) == (name.startswith("pytorch") and bool(parameters))
    assert not KnownIndex(issues).naming("a/test_b.py::TestC::test_d[z]" if parameters else "a/test_b.py::test_d")


@seeded
@given(st.lists(st.sampled_from([*(TRITON + XPU_OPS + TITLES).split(), *'\n\n\n {}[]"']), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        entries = parse_skip_list(text)
    except InputError as error:
        assert "line" in str(error) or "JSON" in str(error)
    else:
        assert all(as_issue(entry, "T").pattern for entry in entries)


@pytest.mark.parametrize("module", ["ops-x.test.test_view_xpu", "ops-x/test/test_view_xpu.py"])
def test_an_entry_with_no_class_is_a_whole_file(optrack, module):
    text = f"Cases:\nop_ut,,{module}\n~~op_ut,,a.test_fixed~~\nop_ut,a.TestA,setUpClass\n"
    reply = optrack("known", "import", write("issue.md", text), "--issue", "https://example.org/1")
    assert "Added 1 known issue" in reply.out
    assert all(name in reply.out + reply.err for name in ("ops-x/test/test_view_xpu.py", "test_fixed", "setUpClass"))


def test_an_entry_with_no_class_and_no_path_is_a_test():
    assert [entry.test for entry in parse_skip_list("Cases:\nop_ut,,test_flip_xpu\n")] == ["test_flip_xpu"]


def test_a_whole_file_is_known_when_a_log_gives_it_a_shorter_path(optrack):
    for number, line in enumerate(["", "ERROR test_view_xpu.py - ImportError: no"]):
        optrack("import", write(f"{number}.log", f"test_a.py::test_a PASSED\n{line}"))
    assert optrack("flips").code == 1
    optrack("known", "import", write("issue.md", "Cases:\nop_ut,,ops-x.test.test_view_xpu\n"))
    assert optrack("flips").code == 0 and "still failing" in optrack("known", "list").out


def test_each_issue_of_a_dump_is_the_ticket_of_its_own_cases():
    dump = (
        "Issue #7: First\nCases:\nop_ut,a.TestA,test_a\n# not a link\nop_ut;a.TestA;test_typo\nop_ut,a.TestA,test_b\n"
    )
    dump += "Issue #8: Second\nop_ut,a.TestA,test_mentioned\nCases:\nop_ut,a.TestA,test_c\n"
    entries = [entry for entry in parse_skip_list(dump) if not entry.void]
    assert [(entry.test[-6:], entry.ticket.rpartition("/")[2], entry.note) for entry in entries] == [
        *(("test_a", "7", "First"), ("test_b", "7", "First"), ("test_c", "8", "Second"))
    ]


SKIP_DICT = """import pathlib
pathlib.Path("ran").touch()
UP = "../../test"
skip_dict = {
    "test_a.py": None,
    f"{UP}/nn/test_b.py": (
        # Wrong values
        # https://example.org/1
        "test_take",
        "_complex64",  # https://example.org/2
    ),
    "test_c.py": ["test_c.py::"],
}
"""


@pytest.mark.parametrize(
    ("case", "ticket"),
    [
        ("x/test/nn/test_b.py::TestB::test_take_xpu_int8", "https://example.org/1"),
        ("test/nn/test_b.py::TestB::test_add_xpu_complex64", "https://example.org/2"),
        ("x/test_c.py::TestC::test_any", "none"),
        ("x/test_a.py::TestA::test_take", None),
        ("test/nn/test_b.py::TestB::test_put", None),
    ],
)
def test_a_python_skip_list_means_what_it_does_to_pytest(case, ticket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = KnownIndex(as_issue(entry, "none") for entry in parse_skip_list(SKIP_DICT))
    assert [issue.issue for issue in index.naming(Case(case))] == ([ticket] if ticket else [])
    assert not Path("ran").exists()


def test_a_python_skip_list_that_needs_running_is_refused():
    with pytest.raises(InputError, match="line 2: only plain strings"):
        parse_skip_list('skip_dict = {\n"test_a.py": tuple(more()),\n}')
