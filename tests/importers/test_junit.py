from pathlib import Path

import pytest
from reports import Imported, junit, opinfo, run_pytest, write

FIXTURES = Path(__file__).parent / "fixtures"
TEST = "a/test_x.py::test_y"


def one_case(element):
    return write("one.xml", f'<testsuite name="s" tests="99" failures="0">{element}</testsuite>')


@pytest.mark.parametrize(
    ("attributes", "case"),
    [
        ('classname="a.test_x"', "a/test_x.py::test_y"),
        ('classname="a.test_x.TestZ"', "a/test_x.py::TestZ::test_y"),
        ('classname="TestZ" file="a/test_x.py"', "a/test_x.py::TestZ::test_y"),
        (r'classname="TestZ" file=".\a\test_x.py"', "a/test_x.py::TestZ::test_y"),
        ('classname="__main__.TestZ" file="a/test_x.py"', "a/test_x.py::TestZ::test_y"),
        ('classname="a.test_x.TestZ" file="common/base.py" line="3"', "a/test_x.py::TestZ::test_y"),
        ('classname="a.test_x.TestZ" file="/home/ci/a/test_x.py"', "a/test_x.py::TestZ::test_y"),
        ('classname="a.v1.2.test_x.lower" file="a/v1.2/test_x.py"', "a/v1.2/test_x.py::lower::test_y"),
        ('classname="test_x" file="inductor.py"', "inductor/test_x.py::test_y"),
        ('classname="third_party.torch-xpu-ops.test_x.TestZ"', "third_party/torch-xpu-ops/test_x.py::TestZ::test_y"),
        ('classname="TestZ"', "TestZ::test_y"),
        ("", "test_y"),
    ],
)
def test_classname_dialects(optrack, attributes, case):
    assert Imported(optrack, one_case(f'<testcase {attributes} name="test_y"/>')).outcomes == {case: "pass"}


@pytest.mark.parametrize(
    ("elements", "outcome"),
    [
        (["fail", "pass"], "pass flaky"),
        (['<rerun message="wrong"/>'], "pass flaky"),
        (['<flakyFailure message="wrong"/>'], "pass flaky"),
        (['<rerun message="a"/><rerun message="b"/><failure message="c"/>'], "fail"),
        (['<rerun message="wrong"/>', "pass"], "pass flaky"),
        (['<rerun message="wrong"/>', "fail"], "fail"),
        (["pass", '<error message="failed on teardown"/>'], "fail"),
        (["fail", "skip"], "fail"),
        (["skip", "pass"], "pass"),
        (["pass", "pass"], "pass"),
        (["xfail"], "xfail"),
        (["<failure/>"], "fail"),
        (["<skipped/><error/>"], "fail"),
        (["<system-out>FAILED <b>error</b></system-out><properties><failure/></properties>"], "pass"),
    ],
)
def test_children_and_repeated_elements(optrack, elements, outcome):
    assert Imported(optrack, write("a.xml", junit([(TEST, each) for each in elements]))).outcomes == {TEST: outcome}


@pytest.mark.parametrize(("first", "then", "outcome"), [("fail", "pass", "pass flaky"), ("pass", "fail", "fail flaky")])
def test_two_files_go_by_their_times_not_their_names(optrack, first, then, outcome):
    write("z.xml", junit({TEST: first}, 'timestamp="2026-03-01T11:00:00+02:00"'))
    write("a.xml", junit({TEST: then}, 'timestamp="2026-03-01T10:00:00"'))
    imported = Imported(optrack, ".")
    assert imported.outcomes == {TEST: outcome}
    assert imported.run["started"] == "2026-03-01T09:00:00Z"


def test_rerunfailures_leaves_only_an_empty_element(optrack):
    assert Imported(optrack, FIXTURES / "rerunfailures.xml").outcomes == {
        "unit/lang/test_core.py::test_flaky": "pass flaky",
        "unit/lang/test_core.py::test_td2": "fail",
    }


@pytest.mark.parametrize("name", ["xmlrunner", "xmlrunner.log"])
def test_unittest_xml_reporting(optrack, name):
    imported = Imported(optrack, FIXTURES / name)
    assert {case.removeprefix("test_u.py::Maths::test_"): word for case, word in imported.outcomes.items()} == {
        **{"doc": "pass", "ok": "pass", "err": "fail", "fail": "fail", "sub": "fail"},
        **{"skip": "skip", "xf": "xfail", "xp": "xpass"},
    }


@pytest.mark.parametrize(
    ("fixture", "status", "bad"), [("setUpClass", "incomplete", {}), ("tearDownClass", "complete", {"m.py": "fail"})]
)
def test_a_class_level_error_is_no_test(optrack, fixture, status, bad):
    error = f'<testcase classname="" name="{fixture} (m.C)"><error message="device lost"/></testcase>'
    imported = Imported(optrack, one_case(f'<testcase classname="m.C" name="test_a"/>{error}'))
    assert (imported.outcomes, imported.run["status"]) == ({"m.py::C::test_a": "pass"} | bad, status)
    assert "device lost" in optrack("show").out


def test_an_interrupted_pytest_leaves_a_nameless_element(optrack):
    imported = Imported(optrack, one_case('<testcase classname="m" name="test_a"/><testcase time="0.000"/>'))
    assert (len(imported.results), imported.run["status"]) == (1, "incomplete")


@pytest.mark.parametrize(("time", "seconds"), [("1.25", 1.25), ("", 0), ("nan", 0), ("inf", 0), ("-1", 0), ("1e99", 0)])
def test_times(optrack, time, seconds):
    assert Imported(optrack, one_case(f'<testcase name="t" time="{time}"/>')).results["t"]["seconds"] == seconds


@pytest.mark.parametrize("name", ["opinfo-pytorch.xml", "opinfo-pytest.log", "opinfo-unittest.log"])
def test_pytorchs_own_failure(optrack, name):
    imported = Imported(optrack, FIXTURES / name)
    assert imported.outcomes == {"_chunk_cat:float64": "fail", "lerp:float64": "pass"}
    result = imported.results["_chunk_cat:float64"]
    assert (result["sample"], result["kind"], imported.run["stack"]["device"]) == (7, "mismatch", "cpu")
    assert result["mismatch"] == {"count": 6, "total": 1674, "max_abs": 2.5, "max_rel": 5.083207218899532}
    assert result["message"].startswith("AssertionError: Tensor-likes are not close!")
    assert list(imported.run["pass_rates"]["suites"]) == ["opinfo"]


def test_the_sample_may_be_in_the_repro_line_only_and_advice_is_no_toggle(optrack):
    text = (
        "RuntimeError: UR_RESULT_ERROR_DEVICE_LOST\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
        "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=12 python test/inductor/test_torchinductor_opinfo.py"
    )
    imported = Imported(
        optrack, write("a.xml", junit({opinfo("T"): f"<failure>{text}</failure>", opinfo("t"): "pass"}))
    )
    assert (imported.results["T:float32"]["sample"], imported.results["T:float32"]["kind"]) == (12, "driver_error")
    assert (imported.outcomes["t:float32"], imported.run["env"]) == ("pass", {})


def test_decomp_is_another_suite(optrack):
    decomp = "test/test_decomp.py::TestDecompXPU::test_comprehensive_add_xpu_float32"
    imported = Imported(optrack, write("a.xml", junit({decomp: "fail", opinfo("add"): "pass"})))
    assert imported.outcomes == {decomp: "fail", "add:float32": "pass"}


def test_driver_codes_tell_failures_apart(optrack):
    def failing(code):
        return f'<failure message="RuntimeError: Triton Error [ZE]: {code}"/>'

    codes = {f"t.py::test_{n}": failing(code) for n, code in enumerate(["0x78000011", "0x78000018", "0x78000011"])}
    Imported(optrack, write("a.xml", junit(dict.fromkeys(codes, "pass"))))
    Imported(optrack, write("b.xml", junit(codes)))
    assert sorted(len(group["cases"]) for group in optrack("flips", "--json").json["clusters"]) == [1, 2]


@pytest.mark.parametrize("dirt", [b"\xff", b"\x00", b"\x1b[31m", b"&#27;[0m", b"&#x8;", b"\xef\xbf\xbe"])
def test_dirt_in_driver_output(optrack, dirt):
    clean = junit({TEST: '<failure message="ValueError: x"/><system-err>driver</system-err>'}).encode()
    dirty = b"\xef\xbb\xbf\r\n" + clean.replace(b"driver", b"dri" + dirt + b"ver").replace(b"\n", b"\r\n")
    assert Imported(optrack, write("a.xml", dirty)).results == Imported(optrack, write("b.xml", clean)).results


def test_a_coloured_error_is_the_same_failure_in_pytests_xml_and_in_its_log(optrack):
    write("test_it.py", r'def test_a(): raise ValueError("\x1b[1;31merror:\x1b[0m bad operand #x1F")')
    log = write("a.log", run_pytest("-v", "--junitxml=a.xml", "test_it.py"))
    for file in ("a.xml", log):
        assert optrack("import", file).code == 0
        [result] = optrack("show", "latest", "--json").json["results"]
        assert result["message"] == "ValueError: error: bad operand #x1F"
    assert optrack("flips", "--json").json["flips"] == []


@pytest.mark.parametrize(
    ("attributes", "children", "outcome"),
    [
        ('status="fail"', "", "fail"),
        ('status="FAILED"', "<system-out>x</system-out>", "fail"),
        ('status="error"', "<skipped/>", "fail"),
        ('status="Timed Out"', "<failure/>", "timeout"),
        ('result="crashed"', "", "crash"),
        ('status="notrun" result="suppressed"', "", "skip"),
        ('status="run" result="skipped"', "", "skip"),
        ('status="run" result="completed"', "", "pass"),
        ('status="run" result="completed"', "<failure/>", "fail"),
        ('status="odd"', "<failure/>", "fail"),
        ('status=""', "", "pass"),
        ('status="run" result="odd"', "", None),
    ],
)
def test_status_attributes(optrack, attributes, children, outcome):
    cases = f'<testcase name="other"/><testcase name="t" {attributes}>{children}</testcase>'
    imported = Imported(optrack, write("a.xml", f"<testsuite>{cases}</testsuite>"))
    assert (imported.outcomes.get("t"), imported.run["status"]) == (outcome, "complete" if outcome else "incomplete")


def test_an_error_outside_any_test_makes_the_run_incomplete(optrack):
    report = write("a.xml", '<testsuite><testcase name="t"/><error message="device lost"/></testsuite>')
    assert "device lost" in Imported(optrack, report).run["stopped"]


def test_many_tests_keep_their_own_times_counts_and_retries(optrack):
    tests = [(f"t.py::test_a[{n}]", "xfail" if n % 7 == 0 else "pass") for n in range(350)]
    text = junit([("t.py::test_a[300]", "fail"), *tests]).replace('[20]" time="0.5"', '[20]" time="2.25"')
    imported = Imported(optrack, write("a.xml", text))
    assert imported.outcomes == dict(tests) | {"t.py::test_a[300]": "pass flaky"}
    assert [imported.results[f"t.py::test_a[{n}]"]["seconds"] for n in (19, 20)] == [0.5, 2.25]
    assert (imported.run["counts"]["pass"], imported.run["counts"]["xfail"]) == (300, 50)


def test_failures_that_differ_only_in_an_error_code_keep_their_own_kinds(optrack):
    figures = "Mismatched elements: {0} / 9 (1.0%)\nGreatest absolute difference: {0}.5 at index ({0}, 1)\n"
    messages = ["Triton Error [ZE]: 0x70000002", "Triton Error [ZE]: 0x70000001", "", ""]
    failures = {f"t.py::test_{n}": f"<failure>{figures.format(n)}{text}</failure>" for n, text in enumerate(messages)}
    results = Imported(optrack, write("r.xml", junit(failures))).results.values()
    assert [(result["kind"], result["mismatch"]["count"]) for result in results] == [
        ("oom", 0),
        ("driver_error", 1),
        ("mismatch", 2),
        ("mismatch", 3),
    ]
