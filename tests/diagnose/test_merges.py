"""Searches through real git histories with merges. Only the fork has a `backend`, without which nothing builds."""

import pytest
from real import commit, git, write
from toy_engine import Shell

from optrack.engines import ENGINES

pytestmark = pytest.mark.workers


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setitem(ENGINES, "shell", Shell("shell"))
    write("cases", "it: test ! -e repo/bug")
    write((folder := tmp_path / "repo") / "tests", "old\n")
    git(folder, "init", "--initial-branch", "upstream")
    commit(folder, "root")
    git(folder, "checkout", "-b", "main")
    write(folder / "backend", "")
    write(folder / "tests", "the fork's\n")
    commit(folder, "fork")
    return folder


def add(repo, branch, *names):
    """One commit for each, with a file of that name."""
    git(repo, "checkout", branch)
    for name in names:
        write(repo / name, f"{name} on {branch}\n")
        commit(repo, name)


def take_upstream(repo, *fixes):
    """As Intel's Triton does it: a branch merges upstream and adapts to it, and main merges that branch."""
    git(repo, "checkout", "-b", "sync", "main")
    git(repo, "merge", "--strategy-option=ours", "--message", "take upstream", "upstream")
    add(repo, "sync", *fixes)
    add(repo, "main", "meanwhile")
    git(repo, "merge", "--message", "sync", "sync")
    add(repo, "main", "later")


def bisect(optrack, repo, build="true", good=":/^fork"):
    axis = (
        "--git",
        repo,
        "--good",
        git(repo, "rev-parse", good),
        "--bad",
        "main",
        "--build",
        f"test -e backend && {build}",
    )
    reply = optrack("bisect", "it", "--engine", "shell=cases", *axis, "--repeat", 1, "--json").json
    assert git(repo, "status", "--porcelain", "--branch") == "## main"
    return reply["culprit"] and git(repo, "log", "-1", "--format=%s", reply["culprit"]), reply["sentence"]


def hash_of(repo, subject):
    return git(repo, "rev-parse", "--short=10", f":/^{subject}")


def test_an_upstream_commit_is_found_although_it_conflicts_and_cannot_be_built_alone(optrack, repo):
    add(repo, "upstream", "tests", "bug", "u3", "api")
    take_upstream(repo, "adapt")
    culprit, sentence = bisect(optrack, repo, "(test ! -e api || test -e adapt)")
    assert culprit == "bug" and f"It came in with {hash_of(repo, 'sync')} (sync)" in sentence


def test_only_the_merge_is_blamed_where_its_commits_cannot_be_judged(optrack, repo):
    add(repo, "upstream", "u1", "api", "bug")
    take_upstream(repo, "adapt")
    culprit, sentence = bisect(optrack, repo, "(test ! -e api || test -e adapt)")
    assert culprit == "sync" and hash_of(repo, "bug") in sentence and hash_of(repo, "u1") not in sentence


def test_a_merge_that_brings_the_bug_in_itself(optrack, repo):
    add(repo, "upstream", "u1", "u2")
    git(repo, "checkout", "main")
    git(repo, "merge", "--no-commit", "upstream")
    write(repo / "bug", "")
    commit(repo, "sync")
    culprit, sentence = bisect(optrack, repo)
    assert culprit == "sync" and "look at how it merges them" in sentence


def test_a_file_that_the_fork_has_deleted_stays_deleted(optrack, repo):
    git(repo, "rm", "tests")
    commit(repo, "no tests")
    add(repo, "upstream", "tests", "bug", "u3")
    git(repo, "checkout", "main")
    git(repo, "merge", "--strategy=ours", "--no-commit", "upstream")
    git(repo, "checkout", "upstream", "--", "bug", "u3")
    commit(repo, "sync")
    assert bisect(optrack, repo, "test ! -e tests", ":/^no tests")[0] == "bug"


def test_ends_on_two_branches(optrack, repo):
    git(repo, "branch", "before")
    add(repo, "before", "r1")
    add(repo, "main", "m1", "bug", "m3")
    assert bisect(optrack, repo, good="before")[0] == "bug"
    git(repo, "checkout", "-b", "release")
    git(repo, "rm", "bug")
    commit(repo, "a fix that main lacks")
    add(repo, "main", "m4")
    culprit, sentence = bisect(optrack, repo, good="release")
    assert culprit == "a fix that main lacks" and "fixes" in sentence
