import os

import pytest
from real import outcomes_of, suite, write

from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.options import parse_duration
from optrack.runner import reuse
from optrack.runner.schedule import Past, by_coverage, in_shard, parse_shard, portions

CASES = [Case(f"{op}:float32:{sample}") for op in ("add", "exp", "sum") for sample in range(4)]


def test_shards_are_stable_disjoint_and_complete():
    shards = [in_shard(CASES, f"{k}/3") for k in (1, 2, 3)]
    assert sorted(sum(shards, [])) == CASES and all(shards)
    assert in_shard(CASES[::2], "2/3") == [case for case in CASES[::2] if case in shards[1]]


def test_shards_merge_into_one_run(optrack):
    arguments = suite("@pytest.mark.parametrize('n', range(9))\ndef test_n(n): assert n != 4")
    for k in (1, 2):
        optrack("run", *arguments, "--shard", f"{k}/2", "--db", f"{k}.db")
    statuses = []
    for k in (1, 2, 2):
        optrack("merge", f"{k}.db")
        statuses.append([run["status"] for run in optrack("runs", "--json").json["runs"]])
    assert statuses == [["incomplete"], ["complete"], ["complete"]]
    assert outcomes_of(optrack) == {f"test_n[{n}]": "fail" if n == 4 else "pass" for n in range(9)}


def test_failures_go_first_then_the_slowest_and_long_tests_are_split():
    past = {case: Past(9000 if "sum" in case else 10, None, case == "exp:float32:2", 0) for case in CASES}
    ordered = portions(CASES, past, slots=1)
    assert ordered[0] == ["exp:float32:2"] and ordered[1][0] == "sum:float32:0"
    assert sorted(sum(ordered, [])) == CASES
    assert max(map(len, portions([Case(f"pad:int32:{n}") for n in range(1440)], {}, slots=2))) == 24


def test_a_stored_failure_runs_first(optrack):
    arguments = suite(
        "@pytest.mark.parametrize('n', range(4))\ndef test_n(n):\n  open('order', 'a').write(str(n))\n  assert n != 2"
    )
    for _ in range(2):
        order = write("order", "")
        optrack("run", *arguments, "-j", 1)
    assert order.read_text()[0] == "2"


def test_a_budget_takes_each_op_then_new_kernels():
    past = {case: Past(10, hash(case[:3]) if case != "sum:float32:3" else 1, False, 0) for case in CASES}
    first = by_coverage(CASES, past)[:4]
    assert {case[:3] for case in first[:3]} == {"add", "exp", "sum"} and "sum:float32:3" in first


@pytest.mark.workers
def test_a_budget_states_its_coverage_and_rotates(optrack):
    arguments = suite("@pytest.mark.parametrize('n', range(500))\ndef test_n(n): time.sleep(0.2)")
    runs = [optrack("run", *arguments, "--budget", "2s", "-j", 1, "--json") for _ in range(2)]
    first, second = (set(outcomes_of(optrack, run)) for run in (1, 2))
    assert first and second and not first & second
    assert runs[0].code == 0 and f"covered {len(first)} of 500 cases" in runs[0].json["runs"][0]["coverage"]
    assert optrack("flips", 1, 2, "--json").json["flips"] == []


def test_durations_and_shards_are_checked():
    assert [parse_duration(text) for text in ("90", "10m", "1h30m", "1.5s")] == [90, 600, 5400, 1.5]
    for parse, texts in (
        (parse_duration, ("", "0s", "10 minutes", "-1m", "m")),
        (parse_shard, ("0/2", "3/2", "1", "a/b")),
    ):
        for text in texts:
            with pytest.raises(InputError):
                parse(text)


def test_the_reuse_cache_drops_its_oldest_keys(tmp_path):
    for age, name in enumerate(("new", "middle", "old")):
        os.utime(write(f"generated/{name}/fxgraph/entry", "x" * 100).parent.parent, (0, 1000 - age))
    reuse.trim(tmp_path / "generated", limit=250)
    assert sorted(os.listdir("generated")) == ["middle", "new"]
