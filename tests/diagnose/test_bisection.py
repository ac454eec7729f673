"""Every axis but --inductor, on real pytest suites; tests/stories/ does it on real kernels."""

import signal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from real import commit, git, start, suite, tool, wait_until, write

from optrack.diagnose.bisection.line import places
from optrack.diagnose.bisection.toggles import smallest_set

pytestmark = pytest.mark.workers

CASE = "test_it.py::test_a"
NAMES = list("ABCDEF")


def bisect(optrack, body, *axis, repeat=1):
    return optrack("bisect", CASE, *suite(f"def test_a():\n    {body}"), *axis, "--repeat", repeat, "--json")


@settings(derandomize=True, database=None)
@given(st.lists(st.sets(st.sampled_from(NAMES), min_size=1, max_size=3), min_size=1, max_size=3))
def test_the_smallest_of_several_causes_is_found(causes):
    found = smallest_set(NAMES, lambda chosen: any(cause <= set(chosen) for cause in causes))
    assert set(found) in causes and len(found) == min(map(len, causes))


@settings(derandomize=True, database=None)
@given(st.integers(1, 100), st.sets(st.integers(1, 99), max_size=10))
def test_a_skipped_point_is_never_blamed(first, skipped):
    (left,) = places(0, 100, lambda n: n not in skipped, lambda a, b: a < first <= b)
    assert first in left and set(left[:-1]) <= skipped and left[-1] not in skipped


def test_two_toggles_together(optrack):
    toggles = [word for name in "ABCD" for word in ("--toggle", f"{name}=1")]
    reply = bisect(optrack, "assert not ('A' in os.environ and 'D' in os.environ)", *toggles)
    assert (reply.code, reply.json["culprit"]) == (0, ["A=1", "D=1"])
    assert optrack("show", "latest").code == 3


@pytest.mark.torch
@pytest.mark.parametrize(("value", "verb"), [("@unset", "fixes"), ("7", "breaks")])
def test_a_config_value_that_the_options_give_can_be_a_suspect(optrack, value, verb):
    body = "from torch._inductor import config; assert config.unroll_reductions_threshold != 7"
    suspect = f"config.unroll_reductions_threshold={value}"
    reply = bisect(optrack, body, "--config", "unroll_reductions_threshold=7", "--toggle", suspect)
    assert reply.json["culprit"] == [suspect] and verb in reply.json["sentence"]


def test_ends_that_do_not_differ_name_no_culprit(optrack):
    reply = bisect(optrack, "pass", "--toggle", "A=1")
    assert (reply.code, reply.json["culprit"]) == (3, None) and "passes at both ends" in reply.json["sentence"]


def test_a_flaky_end_makes_each_step_try_harder(optrack):
    body = "open('n', 'a').write('x'); assert 'A' not in os.environ or os.path.getsize('n') % 2"
    reply = bisect(optrack, body, "--toggle", "A=1", "--toggle", "B=1", "-j", 1, repeat=2)
    assert reply.json["culprit"] == ["A=1"] and [step["attempts"] for step in reply.json["steps"]] == [2, 2, 6]


def test_stacks_in_order_with_one_that_does_not_work(optrack):
    stacks = [f'[stacks.igc{n}]\nenv = {{BUILD = "{n}"}}' + ('\npython = "/gone"' if n == 2 else "") for n in range(6)]
    write("optrack.toml", "\n".join(stacks))
    reply = bisect(optrack, "assert os.environ['BUILD'] >= '4'", "--stacks", ",".join(f"igc{n}" for n in range(6)))
    assert reply.json["culprit"] == "igc4" and "fixes" in reply.json["sentence"]


@pytest.mark.tools
def test_a_range_names_llvms_pass(optrack):
    # The function is inlined, and only then is its argument a constant.
    write("a.c", "static int known(int x) { return __builtin_constant_p(x); }\nint main() { return known(1); }")
    body = f"subprocess.run('{tool('clang')} -O2 $FLAGS a.c -o $TMPDIR/a && $TMPDIR/a', shell=True, check=True)"
    reply = bisect(optrack, body, "--range", "FLAGS=-mllvm -opt-bisect-limit={n}", 0, 64)
    assert 0 < reply.json["culprit"] < 64 and "LLVM's pass at that step: " in reply.json["sentence"]


@pytest.mark.parametrize(
    "axis",
    [
        (),
        ("--toggle", "A=1", "--inductor"),
        ("--toggle", "A"),
        ("--range", "A=1", 0, 9),
        ("--stacks", "one"),
        ("--git", "."),
        ("--good", "x", "--inductor"),
    ],
)
def test_wrong_usage_writes_nothing(optrack, axis):
    assert bisect(optrack, "pass", *axis).code == 2 and not Path("results.db").exists()


@pytest.fixture
def repo(tmp_path):
    """Eight commits, with staged, unstaged, untracked and stashed work on top."""
    folder = tmp_path / "repo"
    write(folder / ".gitignore", "built")
    git(folder, "init", "--initial-branch", "main")
    write(folder / "flags", "plain\n")
    write(folder / "notes", "")
    for number in range(8):
        write(folder / "version", str(number))
        commit(folder, f"Version {number}")
    write(folder / "notes", "an older stash")
    git(folder, "stash")
    write(folder / "added", "staged")
    git(folder, "add", "added")
    write(folder / "version", "9")
    write(folder / "untracked", "mine")
    return folder


def state_of(repo):
    asked = (["status", "--porcelain=v2", "--branch"], ["diff"], ["diff", "--cached"], ["stash", "list"])
    return [git(repo, *arguments) for arguments in asked], (repo / ".git/BISECT_START").exists()


def git_axis(repo, build="cp version built"):
    return "--git", repo, "--good", "HEAD~7", "--bad", "HEAD", "--build", build


def test_git_patches_each_step_finds_a_fix_and_restores_all(optrack, repo):
    patch = write("local.patch", "--- a/flags\n+++ b/flags\n@@ -1 +1 @@\n-plain\n+patched\n")
    before = state_of(repo)
    body = "assert open('repo/flags').read() == 'patched\\n' and open('repo/built').read() >= '5'"
    reply = bisect(optrack, body, *git_axis(repo), "--patch", patch)
    assert reply.json["culprit"] == git(repo, "rev-parse", "main~2") and "fixes" in reply.json["sentence"]
    assert state_of(repo) == before and (repo / "built").read_text() == "9"


def test_git_does_not_blame_a_commit_next_to_a_failed_build(optrack, repo):
    reply = bisect(
        optrack, "assert open('repo/built').read() < '5'", *git_axis(repo, "grep -qv 4 version && cp version built")
    )
    assert (reply.code, reply.json["culprit"]) == (3, None)
    assert all(git(repo, "rev-parse", f"main~{back}")[:10] in reply.json["sentence"] for back in (2, 3))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_git_resumes_after_an_interruption(optrack, repo, number):
    before = state_of(repo)
    build = "cp version built; if grep -q 3 version && [ ! -e ../stuck ]; then touch ../stuck; sleep 600; fi"
    arguments = ("bisect", CASE, *suite("def test_a(): assert open('repo/built').read() < '2'"), *git_axis(repo, build))
    process = start(*arguments, "--repeat", 1)
    wait_until(Path("stuck").exists)
    process.send_signal(number)
    process.communicate()
    assert (state_of(repo) == before) == (number == signal.SIGINT)
    reply = optrack(*arguments, "--repeat", 1, "--json")
    assert reply.json["culprit"] == git(repo, "rev-parse", "main~5")
    assert [step["run"] for step in reply.json["steps"][:2]] == [1, 2]
    assert state_of(repo) == before and (repo / "built").read_text() == "9"
