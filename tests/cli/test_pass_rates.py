import pytest
from reports import Imported, junit, opinfo, write

from optrack.present.runs import pass_rates, percent


@pytest.fixture
def imported(optrack):
    language = [*["pass"] * 5, "fail", "skip", *["xfail"] * 3]
    write("reports/language.xml", junit({f"a.py::test_{n}": outcome for n, outcome in enumerate(language)}))
    write("reports/inductor-0123456789abcdef.xml", junit({opinfo("add"): "pass", "b.py::test_b": "xfail"}))
    return Imported(optrack, "reports")


def test_both_rates_by_suite_in_json(optrack, imported):
    expected = {
        **{"passed": 6, "total": 12, "rate": 0.5, "rate_without_xfail": 0.75},
        "suites": {
            "b.py": {"passed": 0, "total": 1, "rate": 0.0, "rate_without_xfail": None},
            "language": {"passed": 5, "total": 10, "rate": 0.5, "rate_without_xfail": 5 / 7},
            "opinfo": {"passed": 1, "total": 1, "rate": 1.0, "rate_without_xfail": 1.0},
        },
    }
    assert optrack("show", "--json").json["run"]["pass_rates"] == expected
    assert optrack("runs", "--json").json["runs"][0]["pass_rates"] == expected


def test_both_rates_by_suite_in_text(optrack, imported):
    def rows(*arguments):
        return [" ".join(line.split()) for line in optrack(*arguments).out.splitlines()]

    assert {"language 5 10 50.00% 71.43%", "b.py 0 1 0.00% -", "all 6 12 50.00% 75.00%"} <= set(rows("show"))
    assert rows("runs")[1].endswith("50.00% 75.00%")
    assert "5 of 10 in language 50.00% 71.43%" in rows("runs", "--suites")


def test_one_failure_in_many_is_not_a_hundred_percent():
    assert percent(pass_rates({"pass": 74_999, "crash": 1}).rate) == "99.99%"
    assert percent(pass_rates({}).rate) == "-"
