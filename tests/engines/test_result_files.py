"""`--results`, on real programs that write their own rows."""

import json
from pathlib import Path

import pytest
from real import results_of, write

pytestmark = pytest.mark.workers

#: Like the model harness, it adds to the file that it finds, and exits with 0 whatever became of a model.
HARNESS = """
    import json, os

    with open("executions", "a+") as file:
        print(file=file)
        execution = file.tell()
    script = json.loads(os.environ["OPTRACK_WORKER_RULES"])["script"]
    assert not (script["graphs"] or script["record"])
    for model, times in json.load(open("models.json")).items():
        print(f"cpu  eval  {model}")
        if not times:
            print("Run failed with return code:  -11")
            continue
        with open("out.csv", "a") as file:
            file.write("" if file.tell() else "dev,name,batch_size,speedup,abs_latency\\n")
            milliseconds = times[min(execution, len(times)) - 1]
            file.write(f"cpu,{model},8,{100 / milliseconds},{milliseconds}\\n")
        print("1.000x")
"""
ARGUMENTS = ("--device", "cpu", "--script", "bench.py", "--results", "*.csv")
OLD = "dev,name,batch_size,speedup,abs_latency\ncpu,Stale,8,1,1\ncpu,A,8,1,1\n"
MAIN, A, B = "bench.py::main", "performance::A", "performance::B"


@pytest.fixture
def week(optrack):
    write("bench.py", HARNESS)

    def play(models, *command):
        Path("models.json").write_text(json.dumps(models))
        Path("executions").write_text("")
        return optrack(*command, *ARGUMENTS)

    return play


def outcomes(optrack):
    return {case: result["outcome"] for case, result in results_of(optrack).items()}


def test_only_todays_rows_count_and_no_older_ones_are_lost(optrack, week):
    Path("out.csv").write_text(OLD)
    Path("other.csv").write_text(OLD)
    assert week({"A": [10, 30, 20], "B": []}, "run", "--repeat", 3).code == 1
    assert outcomes(optrack) == {MAIN: "pass", A: "pass", B: "crash"}
    assert results_of(optrack)[A]["measures"]["latency_ms"] == 20
    assert (Path("other.csv").read_text(), Path("out.csv.earlier").read_text()) == (OLD, OLD)

    assert week({}, "run").code == 1
    assert outcomes(optrack) == {MAIN: "fail"}
    assert "wrote no results to *.csv" in results_of(optrack)[MAIN]["message"]
    assert sorted(map(str, Path().glob("*.csv*"))) == ["other.csv", "out.csv", "out.csv.earlier"]


def test_a_check_measures_again_and_notices_a_missing_row(optrack, week):
    def check(models):
        reply = week(models, "check", "--confirm", 2, "--json")
        flips = {flip["case"]: flip["change"] for flip in optrack("flips", "--json").json["flips"]}
        return reply.code, flips, len(Path("executions").read_text())

    assert week({"A": [10], "B": [10]}, "check", "--accept").code == 0
    assert check({"A": [20, 10], "B": [10]})[:2] == (0, {})
    assert check({"A": [20], "B": [20]}) == (1, {A: "slower", B: "slower"}, 3)
    assert check({"A": [10]})[:2] == (1, {B: "vanished"})

    assert week({"A": [10], "B": [10]}, "run", A).code == 0
    assert outcomes(optrack) == {A: "pass"}


def test_a_program_that_writes_junit(optrack, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write("test_it.py", "def test_good(): pass\ndef test_bad(): assert 0\n")
    write("bench.py", "import pytest, sys\nsys.exit(pytest.main(sys.argv[1:]))\n")
    command = ("run", *ARGUMENTS[:-1], "reports", "--", "test_it.py")
    assert optrack(*command, "--junitxml=reports/r.xml").code == 1
    assert outcomes(optrack) == {MAIN: "pass", "test_good": "pass", "test_bad": "fail"}
    assert optrack(*command, "-k", "good").code == 1
    assert outcomes(optrack) == {MAIN: "fail"}


@pytest.mark.parametrize("words", [("--results", "x"), (*ARGUMENTS, "--record"), (*ARGUMENTS[:-1], "")])
def test_what_results_does_not_go_with(optrack, week, words):
    reply = optrack("run", *words)
    assert (reply.code, "--results" in reply.err) == (2, True)
