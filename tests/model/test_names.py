import fnmatch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optrack.model.cases import Case, OpCase, glob_matches, parse_case, parse_test_name, sort_key
from optrack.model.errors import InputError
from optrack.model.pasted import parse_pasted, parse_pasted_words, resolve_op
from optrack.model.selection import Selection, Selector

TEST = "TestInductorOpInfoXPU.test_comprehensive__chunk_cat_xpu_float64"
REPRO = f"PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=7 python test/inductor/test_torchinductor_opinfo.py {TEST}"


@pytest.mark.parametrize(
    ("case", "parsed"),
    [
        ("_chunk_cat:float64:7", OpCase("_chunk_cat", "float64", 7)),
        ("T:bool:0", OpCase("T", "bool", 0)),
        ("lerp:float8_e5m2fnuz", OpCase("lerp", "float8_e5m2fnuz")),
        ("a.py::test_x[lerp:float16]", None),
        ("Suite/a.ll", None),
    ],
)
def test_case_ids(case, parsed):
    assert parse_case(case) == parsed
    assert parsed is None or str(parsed) == case


def test_samples_sort_as_numbers():
    assert sorted(["a:bool:10", "a:bool:2", "a:bool"], key=sort_key) == ["a:bool", "a:bool:2", "a:bool:10"]


def test_enclosing_names():
    assert Case("a:bool:1").enclosing_names == ["a:bool:1", "a:bool", "a"]
    assert Case("a.py::C::t[x::y]").enclosing_names == ["a.py::C::t[x::y]", "a.py::C::t", "a.py::C", "a.py"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab.*?", max_size=6), st.text("ab.", max_size=6))
def test_globs_agree_with_fnmatch(pattern, text):
    assert glob_matches(pattern, text) == fnmatch.fnmatchcase(text, pattern)


def test_brackets_are_literal_and_many_stars_do_not_hang():
    assert glob_matches("t[a-c]*", "t[a-c]x") and not glob_matches("t[a-c]*", "tb")
    assert not glob_matches("*a" * 40 + "*b", "a" * 500)


@pytest.mark.parametrize(
    ("text", "selector"),
    [
        (REPRO, "_chunk_cat:float64:7"),
        (TEST, "_chunk_cat:float64:*"),
        (f"test/inductor/test_torchinductor_opinfo.py::{TEST.replace('.', '::')}", "_chunk_cat:float64:*"),
        (" nn.functional.gelu ", "nn_functional_gelu:*:*"),
        ("cumsum:torch.float32,i64:7,0-3", "cumsum:float32,int64:0-3,7"),
        ("sum:float*", "sum:float16,float32,float64:*"),
    ],
)
def test_what_people_paste(text, selector):
    assert str(parse_pasted(text)) == selector


def test_a_repro_line_that_the_shell_has_split():
    assert list(map(str, parse_pasted_words(["lerp", *REPRO.split()]))) == ["lerp:*:*", "_chunk_cat:float64:7"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lerp:flaot16", "Did you mean float16"),
        ("lerp:float16:3-1", "not a sample index"),
        ("lerp:float16:1:2", "not a case"),
        ("", "not a case"),
        ("TestDecompCPU.test_comprehensive_lerp_cpu_float16", "not one of Inductor's"),
    ],
)
def test_what_is_no_case(text, words):
    with pytest.raises(InputError, match=words):
        parse_pasted(text)


def test_an_op_may_hold_a_device_in_its_name():
    assert parse_test_name("test_comprehensive_a_cpu_b_cuda_bool") == (OpCase("a_cpu_b", "bool"), "cuda")


def test_underscores_are_forgiven_but_case_is_not():
    ops = ["_chunk_cat", "T", "t", "_x", "x_"]
    assert [resolve_op(name, ops) for name in ("chunk_cat", "T", "Chunk_cat", "x")] == ["_chunk_cat", "T", None, None]


def test_what_a_selection_covers():
    selection = Selection((Selector.parse("index_*:float32:0-3"), Selector("lerp")), ("tests/*",))
    assert Selection.from_json(selection.to_json()) == selection
    assert all(map(selection.covers, ["index_put:float32:3", "lerp:bool:99", "lerp:bool", "tests/a.py::t"]))
    assert not any(map(selection.covers, ["index_put:float32:4", "index_put:float32", "lerp:int8:0", "b.py::t"]))
