"""The verdict on a script whose graphs come, go and go wrong. The script says what its graphs did, to save on torch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from real import results_of, write

pytestmark = pytest.mark.workers

SCRIPT = """
    import json, os, sys

    rules = json.loads(os.environ["OPTRACK_WORKER_RULES"])
    line = sys.modules["optrack_worker.following"].Line(rules["script"]["relay"])
    print(file=open("executions", "a"))
    for number, (name, verdict) in enumerate(json.load(open("graphs.json"))):
        line.send("graph", family=number, name=name, side="forward", rank="", **verdict)
    if os.path.exists("crash"):
        os.abort()
"""
ARGUMENTS = ("--device", "cpu", "--script", "model.py")
PASS, UNPROVEN = {"outcome": "pass"}, {"reason": "It does not fit."}


def wrong(by=0.5):
    return {"outcome": "fail", "message": "The compiled graph differs from eager.", "measures": {"error": by}}


def graph(name):
    return f"model.py::graph/{name}/forward"


@pytest.fixture
def week(optrack):
    write("model.py", SCRIPT)

    def play(graphs, *more, command=("check", "--confirm", 1)):
        Path("graphs.json").write_text(json.dumps(graphs))
        Path("executions").write_text("")
        return optrack(*command, *ARGUMENTS, *more)

    return play


def test_graphs_are_held_from_a_baseline_that_had_none_and_are_confirmed_together(optrack, week):
    assert week([], "--accept").code == 0
    assert week([("A", PASS)]).code == 0
    assert week([("A", wrong()), ("A", wrong())], command=("check", "--confirm", 2)).code == 1
    attempts = {case: result["attempts"] for case, result in results_of(optrack).items()}
    assert attempts == dict.fromkeys(["model.py::main", graph("A"), graph("A.2")], 3)
    assert Path("executions").read_text() == "\n" * 3
    # It failed on this stack, and going away does not mend it.
    assert week([]).code == 1


@pytest.mark.parametrize("today", [[], [("B", UNPROVEN)]])
def test_a_graph_that_is_gone_or_unchecked_gives_no_verdict_until_that_is_accepted(optrack, week, today):
    assert week([("A", PASS), ("B", PASS)], "--accept").code == 0
    reply = week([("A", PASS), *today], "--accept")
    assert reply.code == 3 and graph("B") in reply.out and "other unproven" not in reply.out
    assert optrack("baseline", "accept", "latest", "--force").code == 0
    assert week([("A", PASS), *today]).code == 0


def test_an_accepted_error_may_not_grow(week):
    assert week([("A", wrong(0.1))], "--accept").code == 0
    assert week([("A", wrong(0.2))]).code == 0
    assert "much worse" in week([("A", wrong(2))]).out


def test_a_first_baseline_needs_every_graph_checked(week):
    reply = week([("A", UNPROVEN)], "--accept")
    assert reply.code == 3 and "It does not fit" in " ".join(reply.out.split())


def test_a_graph_can_be_run_by_its_name_and_outlives_a_crash(optrack, week):
    assert week([("A", wrong()), ("B", PASS)], graph("B"), command=["run"]).code == 0
    assert list(results_of(optrack)) == [graph("B")]
    assert week([("A", PASS)], graph("B"), command=["run"]).code == 3
    write("crash", "")
    week([("A", wrong())], command=["run"])
    assert {case: each["outcome"] for case, each in results_of(optrack).items()} == {
        "model.py::main": "crash",
        graph("A"): "fail",
    }


@pytest.mark.parametrize("start", ["die()", "subprocess.run([sys.executable, __file__, 'child'])"])
def test_an_exception_in_a_thread_is_no_pass(optrack, start):
    source = f"""
        import subprocess, sys, threading
        def die(): threading.Thread(target=lambda: 1 / 0).start()
        threading.Thread(target=sys.exit).start()
        die() if sys.argv[1:] else {start}
    """
    write("model.py", source)
    assert optrack("run", *ARGUMENTS).code == 1
    assert results_of(optrack)["model.py::main"]["message"].startswith("ZeroDivisionError")


def test_a_graphs_bundle_holds_the_scripts_code_and_neither_its_data_nor_a_secret(optrack, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token := "hf_" + "k3Jd" * 9)
    write("work/parts/verdicts.py", f"TOKEN = {token!r}\nGRAPHS = {[('A', wrong())]}")
    write("work/weights.py", "NEVER_IMPORTED = 1")
    source = SCRIPT.replace("os, sys", "os, sys, parts.verdicts")
    write("work/model.py", source.replace('json.load(open("graphs.json"))', "parts.verdicts.GRAPHS"))
    assert optrack("run", "--device", "cpu", "--script", "work/model.py").code == 1
    bundle = optrack("bundle", "latest", graph("A"), "-o", "ticket", "--json").json
    copied = {str(file.relative_to("ticket/script")): file.read_text() for file in Path("ticket/script").rglob("*.*")}
    assert copied.keys() == {"model.py", "parts/verdicts.py"} and token not in str(copied)
    assert bundle["reproduced"] and not Path("ticket/executions").exists()
    write("ticket/script/parts/verdicts.py", f"GRAPHS = {[('A', PASS)]}")
    assert subprocess.run([sys.executable, "ticket/repro.py"]).returncode == 0
